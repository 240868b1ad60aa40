"""Python's link to the interposer, where one is preloaded."""

from __future__ import annotations

import ctypes
import os
import time
from collections.abc import Callable

from perfkit.record.timeline import Line


class Link:
    """`on_mpi(finalizing)` is called as MPI_Init returns and as MPI_Finalize begins."""

    def __init__(self, on_mpi: Callable[[int], None]) -> None:
        self.library = ctypes.PyDLL(None)
        self.callback = ctypes.CFUNCTYPE(None, ctypes.c_int)(on_mpi)
        self.attached = hasattr(self.library, "perfkit_attach")
        self.clock: Callable[[], float] = time.monotonic
        if self.attached and "PERFKIT_EMULATE" in os.environ:
            self.clock = self.library.perfkit_seconds
            self.library.perfkit_seconds.restype = ctypes.c_double
        if self.attached:
            self.library.perfkit_follow.restype = ctypes.c_void_p
            self.library.perfkit_region.restype = ctypes.c_int64
            self.library.perfkit_attach(self.callback)

    def follow(self, line: Line) -> None:
        """Let the interposer read the calling thread's open region, at no cost to a region."""
        if self.attached:
            first_slot = id(line) + object.__basicsize__
            assert ctypes.c_void_p.from_address(first_slot).value == id(line.open)
            timer = self.library.perfkit_follow(ctypes.c_void_p(first_slot))
            line.timer = memoryview(ctypes.c_int64.from_address(timer)).cast("B").cast("q")

    def region(self, line: Line) -> int:
        """The id of the calling thread's innermost region, which may be one of PETSc's."""
        return int(self.library.perfkit_region()) if line.timer[0] else id(line.open)

    def await_threads(self, ended: bool) -> None:
        """While the main thread waits for others, their time in MPI is its own."""
        if self.attached:
            self.library.perfkit_await_threads(ended)

    def detach(self) -> None:
        if self.attached:
            self.library.perfkit_detach()
