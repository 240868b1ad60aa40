"""The MPI program that stages one job's data, with a rank for each copy.

Rank 0 reads and decompresses one block ahead, and broadcasts each block with its checksum. Every
rank unpacks into a temporary folder, and once all of it is there renames that to `ROOT/N`, where N
counts the ranks of its node. One that cannot keep its copy still takes part, for the others' sake.
"""

import json
import os
import sys
import time
import zlib
from array import array
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue
from typing import Any

from perfkit.ensemble.staging.archives import BLOCK, pack, unpack
from perfkit.record.regions import ready

BLOCKS_AHEAD = 4


class Transfer:
    """One source on its way from rank 0."""

    def __init__(self, source: str, world: Any) -> None:
        self.world, self.intact = world, True
        self.ahead: Queue[bytes] = Queue(BLOCKS_AHEAD)
        if world.rank == 0:
            self.reading = ThreadPoolExecutor(1).submit(self._read, source)

    def _read(self, source: str) -> int:
        try:
            return pack(source, self.ahead.put)
        finally:
            self.ahead.put(b"")

    def blocks(self) -> Iterator[bytes]:
        """Each is valid until the next is asked for."""
        leads, room = self.world.rank == 0, memoryview(bytearray(BLOCK))
        while True:
            block: Any = self.ahead.get() if leads else b""
            head = array("q", [len(block), zlib.crc32(block)])
            self.world.Bcast(head)
            size, checksum = head
            if not size:
                return
            block = block if leads else room[:size]
            self.world.Bcast(block)
            self.intact &= leads or zlib.crc32(block) == checksum
            yield block


def receive(source: str, folder: Path, world: Any) -> tuple[int, str | None]:
    """The bytes read from shared storage, and why this rank's copy is no good."""
    transfer, problem = Transfer(source, world), None
    blocks, host = transfer.blocks(), os.uname().nodename
    try:
        folder.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        unpack(blocks, source, folder)
    except OSError as error:
        problem = f"{host} cannot keep the staged data: {error}. Name another folder with --local."
    except Exception as error:
        problem = f"{source} cannot be unpacked: {error}. Pack it again."
    for _ in blocks:
        pass
    if not transfer.intact:
        problem = f"{source} failed its checksum on the way to {host}. Have the network checked."
    read, unread = 0, None
    if world.rank == 0:
        if failure := transfer.reading.exception():
            unread = f"{source} cannot be read: {failure}. Restore it from a copy."
        else:
            read = transfer.reading.result()
    return read, world.bcast(unread) or problem


def stage(sources: Mapping[str, Sequence[str]], copy: Path, world: Any) -> dict[str, Any]:
    """Make this rank's copy. On rank 0, the result tells of all ranks."""
    start, partial = time.monotonic(), copy.with_name(f"{world.rank}.partial")
    received = [receive(path, partial / name, world) for name in sources for path in sources[name]]
    problem = next((problem for _, problem in received if problem), None)
    if not problem:
        try:
            partial.rename(copy)
        except OSError:
            if not copy.is_dir():  # or else nodes share this storage, and another's copy serves
                raise
    return {
        "problems": world.gather(problem),
        "bytes": sum(read for read, _ in received),
        "seconds": time.monotonic() - start,
    }


def main(sources: Mapping[str, Sequence[str]], root: str, report: str) -> None:
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    place = world.Split_type(MPI.COMM_TYPE_SHARED).rank
    ready()
    measured = stage(sources, Path(root, str(place)), world)
    if world.rank == 0:
        Path(report).write_text(json.dumps(measured))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
