"""Finds the MPI that a program uses, with its launcher and headers."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from perfkit.record.interposer.exports import Exports, exports_of
from perfkit.sweep.launch.files import Launch

_ASK_PYTHON = (
    "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI;"
    "print(open('/proc/self/maps').read())"
)


@dataclass(frozen=True)
class Mpi:
    library: Path
    in_container: Exports | None = None
    """The MPI that the program loads in place of this one, whose launcher still starts it."""
    can_preload: bool = True

    @cached_property
    def exports(self) -> Exports:
        return exports_of(self.library)

    @cached_property
    def launcher(self) -> str | None:
        return self._tool("mpiexec")

    @cached_property
    def include(self) -> Path | None:
        """The folder of its mpi.h: beside the library, or wherever its mpicc looks."""
        beside = self.library.parent.parent / "include"
        if (beside / "mpi.h").exists():
            return beside
        folders = _wrapper_folders(self._tool("mpicc"), "-I")
        return next((folder for folder in folders if (folder / "mpi.h").exists()), None)

    def _tool(self, name: str) -> str | None:
        debian = "openmpi" if self.exports.family == "Open MPI" else "mpich"
        spellings = (f"{name}.{debian}", name)
        places = (p / "bin" / s for p in self.library.parents[1:4] for s in spellings)
        return next((str(place) for place in places if place.exists()), None)


_known: dict[tuple[str, ...], Mpi | None] = {}


def find_mpi(command: Sequence[str]) -> Mpi | None:
    """The program's MPI, or else that of the mpiexec at hand, as a guess that a run can correct."""
    for library in _candidates(command):
        if (mpi := Mpi(library.resolve())).exports.is_mpi:
            return mpi
    return None


def mpi_of(launch: Launch) -> Mpi | None:
    """As `find_mpi`, but once for each program of a sweep."""
    if launch.own_processes:
        return None
    if (key := _program_of(launch)) not in _known:
        _known[key] = find_mpi([key[0], *launch.command[1:]])
    return _known[key]


def correct_mpi(launch: Launch, mpi: Mpi) -> None:
    """Remember the MPI that a run has shown the program to use."""
    _known[_program_of(launch)] = mpi


def _program_of(launch: Launch) -> tuple[str, ...]:
    """The words that may decide a command's MPI: its first, and those that name files."""
    first = os.path.abspath(word) if os.sep in (word := launch.command[0]) else word
    made = os.path.join(launch.folder, word)  # by `--before`, in a run's own folder
    first = made if os.sep in word and not os.path.exists(first) else first
    return first, os.getcwd(), *(word for word in launch.command if os.access(word, os.R_OK))


def launcher_at_hand() -> str | None:
    return shutil.which("mpiexec") or shutil.which("mpiexec", path=os.path.dirname(sys.executable))


def linked_libraries(program: str) -> list[Path]:
    listed = output_of("ldd", os.path.realpath(program))  # $ORIGIN is never a link's folder
    return [Path(path) for path in re.findall(r"(?:=> |\t)(/.*) \(0x", listed)]


def _candidates(command: Sequence[str]) -> Iterator[Path]:
    for program in filter(None, map(shutil.which, command[:6])):  # past `env`, `numactl` and such
        if re.fullmatch(r"(python|pypy)[\d.]*t?", os.path.basename(program)):
            if os.path.exists(beside := os.path.join(os.path.dirname(program), "mpiexec")):
                yield from _libraries_of(beside)  # likely, and much quicker than asking
            mapped = re.findall(r" (/.*)", output_of(program, "-c", _ASK_PYTHON))
            yield from map(Path, dict.fromkeys(mapped))
        else:
            yield from linked_libraries(program)
    if cray := os.environ.get("CRAY_MPICH_DIR"):  # which has no mpiexec
        yield from sorted(Path(cray).glob("lib/libmpi*.so"))
    if launcher := launcher_at_hand():
        yield from _libraries_of(launcher)


def _libraries_of(launcher: str) -> Iterator[Path]:
    prefix = Path(launcher).parent.parent
    for name in ("lib", "lib64", "lib/release"):  # the shortest version is the one that is loaded
        yield from sorted(prefix.glob(f"{name}/libmpi.so.*"))
    for folder in _wrapper_folders(str(prefix / "bin" / "mpicc"), "-L"):
        yield from sorted(folder.glob("libmpi*.so"))
    name = "libmpich" if "hydra" in os.path.realpath(launcher) else "libmpi"
    yield from sorted(prefix.glob(f"lib/*-linux-gnu/{name}.so.*"))  # Debian's, without its mpicc


def _wrapper_folders(mpicc: str | None, flag: str) -> list[Path]:
    words = shlex.split(output_of(mpicc, "-show")) if mpicc else []
    return [Path(word[2:]) for word in words if word.startswith(flag)]


def output_of(*command: str) -> str:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout)
