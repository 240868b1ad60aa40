"""Which launcher a program is, and whether the user or the site has told it how to bind ranks."""

import functools
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from perfkit.sweep.launch.mpi import output_of

_SIGNATURES = {
    "Open MPI": "Open MPI|OpenRTE|PRRTE|Spectrum MPI",
    "Intel": "Intel",
    "Hydra": "HYDRA",
}
_BINDING = re.compile(
    r"(OMPI|PRTE)_MCA_\w*(binding_policy|mapping_policy|cpu_list|cpu_set|bindto|mapby)"
    r"|HYDRA_(BINDING|MAPPING)|I_MPI_PIN(_\w+)?|(MV2|MVP)_(CPU_\w+|ENABLE_AFFINITY)|PALS_CPU_BIND"
)


def kind_of(launcher: str) -> str | None:
    """One of srun, flux, PALS, Open MPI, Intel and Hydra. Others are given no option but -n."""
    name, path = os.path.basename(launcher), shutil.which(launcher)
    if name in ("srun", "flux"):
        return name
    return _asked(path) if path and name.startswith(("mpiexec", "mpirun")) else None


@functools.cache
def _asked(path: str) -> str | None:
    if Path(path).resolve().with_name("palstat").exists():
        return "PALS"
    version = output_of(path, "--version")
    return next((kind for kind, sign in _SIGNATURES.items() if re.search(sign, version)), None)


def is_told_to_bind(launcher: str) -> bool:
    in_files = (f"OMPI_MCA_{name}" for name in open_mpi_parameters(launcher))
    return any(map(_BINDING.fullmatch, [*os.environ, *in_files]))


def open_mpi_parameters(launcher: str) -> Iterator[str]:
    """The names of those that the site or the user has set in a file."""
    prefix = Path(shutil.which(launcher) or launcher).resolve().parent.parent
    files = (
        *prefix.glob("etc/*-mca-params*.conf"),
        *(Path("/etc/openmpi").glob("*.conf") if prefix == Path("/usr") else ()),
        *(os.path.expanduser(f"~/.{name}/mca-params.conf") for name in ("openmpi", "prte")),
    )
    for file in filter(os.path.isfile, files):
        text = Path(file).read_text(errors="replace")
        yield from re.findall(r"^\s*(\w+)\s*=", text, re.MULTILINE)
