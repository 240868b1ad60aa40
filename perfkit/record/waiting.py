"""Reports a rank that has long been in one MPI call.

The rank's supervisor loads this file, so it imports nothing of perfkit. The reports of all ranks
come together in sweep/launch/stall.py.
"""

import marshal
import os
import time

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    Reader = Callable[[int], tuple[dict[str, int], str]]


def watch(read_header: "Reader", stem: str, pause: float, least: float) -> None:
    """Look every `pause` seconds. From `least` seconds in one call, renew a report."""
    folder, name = os.path.split(stem)
    report, partial = f"{folder}/waiting/{name}", f"{stem}.partial"
    record, before, looks = None, None, 0  # looks are counted, since a job may be suspended
    while True:
        time.sleep(pause)
        try:
            record = record or _open_record(read_header, stem)
            head = read_header(record)[0] if record else {}
            if record and head["finalize_end"]:  # a script may start another program
                record = os.close(record)  # type: ignore[func-returns-value]
            call = head["call_start"] if head.get("waiting") else None
            reported = looks * pause >= least
            before, looks = call, looks + 1 if call and call == before else 0
            if looks * pause >= least:
                facts = {
                    "call": call,
                    "finalizing": head["finalize_start"],
                    "seconds": looks * pause,
                }
                os.makedirs(os.path.dirname(report), exist_ok=True)
                with open(partial, "wb") as file:
                    marshal.dump(facts, file)
                os.replace(partial, report)
            elif reported:
                os.unlink(report)
        except OSError:  # a report that is not renewed counts for nothing
            before = None


def _open_record(read_header: "Reader", stem: str) -> int | None:
    """That of the process that is using MPI, which a script may have started."""
    for process in _descendants(os.getpid()):
        if os.path.exists(path := f"{stem}.{process}.mpi"):
            if read_header(file := os.open(path, os.O_RDONLY))[0]["init_end"]:
                return file
            os.close(file)
    return None


def _descendants(process: int) -> "Iterator[int]":
    with open(f"/proc/{process}/task/{process}/children") as file:
        children = file.read().split()
    for child in map(int, children):
        yield child
        yield from _descendants(child)
