"""The log in which the preloaded library notes the files and variables that processes use.

The rank's supervisor loads this file, so it imports nothing of perfkit. interposer/accesses.h has
the layout.
"""

import ctypes
import os

TEXT_START = 16 + (8 << 17)
SIZE = 33_544_536  # about 32 MiB, and unusual enough to tell the log from other files


class AccessLog:
    """It is in memory, and every process with `environment` shares it."""

    def __init__(self) -> None:
        create = getattr(ctypes.CDLL(None), "memfd_create", None)
        self.file = create(b"perfkit", 1) if create else -1  # closed on exec
        self.environment = {}
        if self.file >= 0:
            os.ftruncate(self.file, SIZE)
            self.environment["PERFKIT_ACCESSES"] = f"/proc/{os.getpid()}/fd/{self.file}"

    def save(self, path: str) -> None:
        """Write its entries to a file, and close it."""
        if self.file >= 0:
            used = memoryview(os.pread(self.file, 8, 0)).cast("q")[0]
            try:
                with open(path, "wb") as file:
                    file.write(os.pread(self.file, min(used, SIZE), TEXT_START))
            except OSError:  # the disk is full, which fails the run and not the program
                pass
            os.close(self.file)
