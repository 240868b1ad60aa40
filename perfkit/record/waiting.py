"""Reports a rank that has long been in one MPI call, and that only another rank can free.

The rank's supervisor loads this file, so it imports nothing of perfkit. The reports of all ranks
come together in sweep/launch/deadlock.py.
"""

import marshal
import os
import time

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    Reader = Callable[[int], tuple[dict[str, int], str]]

FUTEX = {"x86_64": "202", "aarch64": "98", "ppc64le": "221"}.get(os.uname().machine)
FUTEX_PRIVATE = 128


def watch(read_header: "Reader", stem: str, child: int, pause: float, least: float) -> None:
    """Look every `pause` seconds. From `least` seconds without a change, renew a report."""
    folder, name = os.path.split(stem)
    report, partial = f"{folder}/waiting/{name}", f"{stem}.partial"
    record, before, looks = None, None, 0  # looks are counted, since a job may be suspended
    while True:
        time.sleep(pause)
        try:
            record = record or _find_record(read_header, stem, child)
            head = read_header(record[1])[0] if record else {}
            state = record and head["waiter"] and _state(record[0], head)
            reported = looks * pause >= least
            before, looks = state, looks + 1 if state and state == before else 0
            if record and looks * pause >= least:
                pages = int(_read(f"/proc/{record[0]}/statm").split()[1])
                facts = {
                    "host": os.uname().nodename,
                    "call": head["call_start"],
                    "finalizing": bool(head["finalize_start"]),
                    "seconds": looks * pause,
                    "bytes": pages * os.sysconf("SC_PAGE_SIZE"),
                }
                os.makedirs(os.path.dirname(report), exist_ok=True)
                with open(partial, "wb") as file:
                    marshal.dump(facts, file)
                os.replace(partial, report)
            elif reported:
                os.unlink(report)
        except OSError:  # a report that is not renewed counts for nothing
            before = None


def _find_record(read_header: "Reader", stem: str, child: int) -> tuple[int, int] | None:
    """The process that initialised MPI, which a script may have started, and its open file."""
    for process in _family(child):
        if os.path.exists(path := f"{stem}.{process}.mpi"):
            if read_header(file := os.open(path, os.O_RDONLY))[0]["init_end"]:
                return process, file
            os.close(file)
    return None


def _family(process: int) -> "Iterator[int]":
    yield process
    for child in _read(f"/proc/{process}/task/{process}/children").split():
        yield from _family(int(child))


def _state(process: int, head: dict[str, int]) -> object:
    """What changes if the waiting thread gets anywhere; None if the rank may go on by itself."""
    threads = f"/proc/{process}/task"
    for thread in map(int, os.listdir(threads)):
        of_mpi = head["threads_before"] < thread <= head["threads_after"]
        if thread != head["waiter"] and not of_mpi and not _is_parked(f"{threads}/{thread}"):
            return None
    status = _read(f"{threads}/{head['waiter']}/stat").rpartition(")")[2].split()
    if status[0] not in "RS":  # it waits for a disk, or a debugger holds it
        return None
    traffic = f"{threads}/{head['waiter']}/io"
    major_faults, read_and_written = status[9], os.path.exists(traffic) and _read(traffic).split()
    return head["call_start"], major_faults, read_and_written and read_and_written[:4]


def _is_parked(thread: str) -> bool:
    """Whether it waits for a lock of its process with no time limit, like a pool's idle thread."""
    call = _read(f"{thread}/syscall").split()
    return call[0] == FUTEX and bool(int(call[2], 16) & FUTEX_PRIVATE) and call[4] == "0x0"


def _read(path: str) -> str:
    with open(path, errors="replace") as file:
        return file.read()
