"""Ending all ranks when one fails. Left alone, it would wait in MPI_Finalize for ever."""

import sys
from typing import Any

from mpi4py import MPI


def abort() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    MPI.COMM_WORLD.Abort(1)


def abort_on_uncaught_exception() -> None:
    report = sys.excepthook

    def hook(*exception: Any) -> None:
        report(*exception)
        if MPI.Is_initialized() and not MPI.Is_finalized() and MPI.COMM_WORLD.size > 1:
            abort()

    sys.excepthook = hook
