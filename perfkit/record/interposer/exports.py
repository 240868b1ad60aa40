"""Reads which MPI functions a shared library defines, whatever its file is called."""

from __future__ import annotations

import mmap
import struct
from pathlib import Path
from typing import NamedTuple

_DYNAMIC_SYMBOLS = 11
_SECTION, _SYMBOL = struct.Struct("<4xI16xQQI20x"), struct.Struct("<I2xH16x")
STANDARD_ABI = "MPI 5's standard ABI"
FAMILIES = {"ompi_mpi_comm_world": "Open MPI", "MPIR_Dup_fn": "MPICH"}


class Exports(NamedTuple):
    """An MPI library as the program sees it, which in a container is not as the sweep does."""

    path: str
    size: int
    names: frozenset[str]

    @property
    def is_mpi(self) -> bool:
        """Tools such as Darshan define PMPI_Init too, but not this."""
        return "PMPI_Comm_rank" in self.names

    @property
    def family(self) -> str | None:
        """Libraries of one family agree on their handles and constants."""
        if "_abi." in Path(self.path).name:
            return STANDARD_ABI
        return next((family for name, family in FAMILIES.items() if name in self.names), None)


def exports_of(library: Path) -> Exports:
    """It has no names if it is not a 64-bit ELF file, or has nothing to do with MPI."""
    try:
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as elf:
            return Exports(str(library), len(elf), _defined(elf))
    except (OSError, ValueError, struct.error):
        return Exports(str(library), 0, frozenset())


def _defined(elf: mmap.mmap) -> frozenset[str]:
    if elf[:6] != b"\x7fELF\x02\x01":
        return frozenset()
    first, count = struct.unpack_from("<Q12xH", elf, 40)
    sections = list(_SECTION.iter_unpack(elf[first : first + count * _SECTION.size]))
    for kind, start, size, link in sections:
        _, text_start, text_size, _ = sections[link] if kind == _DYNAMIC_SYMBOLS else (0, 0, 0, 0)
        if b"PMPI_" in (text := elf[text_start : text_start + text_size]):
            symbols = _SYMBOL.iter_unpack(elf[start : start + size])
            names = (text[at : text.index(0, at)] for at, section in symbols if section)
            return frozenset(name.decode(errors="replace") for name in names)
    return frozenset()
