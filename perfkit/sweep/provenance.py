"""Where and how a sweep was run."""

import os
import platform
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from perfkit.redaction import redact_all
from perfkit.sweep.machine import usable_cores

PACKAGES = ("perfkit", "numpy", "jax", "jaxlib", "mpi4py", "petsc4py", "numba")

NOTED_VARIABLES = (
    *("OMP_", "OPENBLAS_", "MKL_", "XLA_FLAGS", "JAX_PLATFORMS", "JAX_ENABLE_X64", "PETSC_OPTIONS"),
    *(f"OMPI_MCA_{name}" for name in ("btl", "pml", "mtl", "coll", "mpi_yield")),
    *("UCX_TLS", "FI_PROVIDER", "I_MPI_FABRICS", "I_MPI_PIN", "LOADEDMODULES", "LD_PRELOAD"),
    *("SLURM_CLUSTER_NAME", "SLURM_JOB_PARTITION", "CUDA_VISIBLE_DEVICES"),
)
"""How the names begin of those that are stored. An environment as a whole holds secrets."""


def provenance() -> dict[str, Any]:
    return {
        "command_line": shlex.join(redact_all(["perfkit", *sys.argv[1:]])),
        "folder": os.getcwd(),
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "host": platform.node(),
        "system": f"{platform.system()} {platform.release()}",
        "cpu": cpu_model(),
        "cores": usable_cores(),
        "versions": {"python": platform.python_version(), **_versions()},
        "git_commit": _git_commit(),
        "environment": {},  # the ranks tell
    }


def cpu_model() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.machine()


def _versions() -> dict[str, str]:
    found = (next(iter(metadata.distributions(name=name)), None) for name in PACKAGES)
    versions = {
        name: package.version for name, package in zip(PACKAGES, found, strict=True) if package
    }
    for record in Path(sys.prefix, "conda-meta").glob("*.json"):
        name, version, _ = record.stem.rsplit("-", 2)
        if name in ("hypre", "petsc", "openmpi", "mpich"):
            versions[name] = version
    return versions


def _git_commit() -> str | None:
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(describe, capture_output=True, text=True).stdout.strip() or None
    except OSError:
        return None
