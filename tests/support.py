"""Ways to start real programs from a test."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

PROJECT = Path(__file__).parent.parent
PROGRAMS = PROJECT / "tests" / "programs"
SHARED_DATA = PROJECT.parent / "shared" / "data"

MPI_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,sm",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMP_NUM_THREADS": "1",
}


def execute(*command, status=0, timeout=300, env=None, **options):
    """Run a command, require its exit status (None takes any), and return the finished process."""
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**os.environ, **(env or {})},
        **options,
    )
    assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def perfkit(*arguments, **options):
    return execute(sys.executable, "-m", "perfkit", *arguments, **options)


def mpi_python(ranks, *arguments, env=None, **options):
    """Run Python on any number of ranks, whatever the number of cores."""
    launch = ["mpiexec", "--oversubscribe", "--bind-to", "none", "-n", ranks, sys.executable]
    return execute(*launch, *arguments, env={**MPI_ENVIRONMENT, **(env or {})}, **options)


def unavailable(reason):
    """Skip a test for want of something that CI must have."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def compiled(name, folder, mpi=sys.prefix, options=()):
    """A C or Fortran program from tests/programs, built against the MPI under that prefix."""
    wrapper = Path(mpi, "bin", "mpicc" if name.endswith(".c") else "mpifort")
    program = folder / Path(name).stem
    compilers = {"MPICH_CC": "cc", "MPICH_FC": "gfortran"}
    execute(
        wrapper,
        *("-O1", "-pthread", *options),
        PROGRAMS / name,
        "-o",
        program,
        f"-Wl,-rpath,{mpi}/lib",
        env=compilers,
        cwd=folder,
    )
    return program


def wait_for(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.05)
    return value


def processes_in(folder):
    """Ids of live processes whose working folder is inside this one."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            if link.readlink().is_relative_to(folder):
                found.append(int(link.parent.name))
    return found
