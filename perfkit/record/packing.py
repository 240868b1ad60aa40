"""Packs a node's records into one file, which sweep/records.py reads.

The file holds the written pieces of each record, then an index of them, then the index's position
and a CRC-32 of all before, in eight bytes each. The rank's supervisor loads this file, so it
imports nothing of perfkit.
"""

import errno
import marshal
import os

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

PIECE = 1 << 20
ACCESSES = "node.accesses"
"""The ranks' access logs are nearly alike, so one with all of their entries takes their place."""


def pack(folder: str, target: str) -> None:
    from zlib import crc32  # only one rank of a node needs it

    index, position, check = {}, 0, 0
    with open(f"{target}.partial", "wb", buffering=4 * PIECE) as packed:
        for name, size, contents in _records(folder):
            pieces = []
            for offset, content in contents:
                pieces.append((offset, len(content), position))
                position, check = position + packed.write(content), crc32(content, check)
            index[name] = size, pieces
        ending = marshal.dumps(index) + position.to_bytes(8, "little")
        packed.write(ending + crc32(ending, check).to_bytes(8, "little"))
    os.replace(f"{target}.partial", target)


def _records(folder: str) -> "Iterator[tuple[str, int, Iterable[tuple[int, bytes]]]]":
    entries: set[bytes] = set()
    for name in (name for name in os.listdir(folder) if "." in name):
        try:
            file = open(f"{folder}/{name}", "rb", buffering=0)  # noqa: SIM115
        except FileNotFoundError:  # of a rank that is still running
            continue
        with file:
            if name.endswith(".accesses"):
                entries.update(file.read().split(b"\0")[:-1])
            else:
                size = os.fstat(file.fileno()).st_size
                yield name, size, _written_pieces(file.fileno(), size)
    merged = b"\0".join([*entries, b""])
    yield ACCESSES, len(merged), [(0, merged)]


def _written_pieces(file: int, size: int) -> "Iterator[tuple[int, bytes]]":
    end = 0
    while end < size:
        try:
            start = os.lseek(file, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:  # only a hole is left
                return
            raise
        end = min(size, os.lseek(file, start, os.SEEK_HOLE))
        for offset in range(start, end, PIECE):
            content = os.pread(file, min(PIECE, end - offset), offset)
            if content != bytes(len(content)):  # not every file system reports its holes
                yield offset, content
