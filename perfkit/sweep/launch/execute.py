"""Carries out one run, here or as a batch job: `python -m perfkit.sweep.launch.execute SCRATCH`."""

import marshal
import os
import shlex
import shutil
import signal
import sys
import time
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.record import rank
from perfkit.record.header import read_header
from perfkit.record.interposer.build import interposer_for
from perfkit.sweep.launch.deadlock import DeadlockWatch
from perfkit.sweep.launch.files import Launch, Outcome, read_notes
from perfkit.sweep.launch.line import THREAD_COUNTS, launch_line, launcher_environment
from perfkit.sweep.launch.mpi import Mpi, find_mpi, program_of
from perfkit.sweep.launch.process import run_to_end
from perfkit.sweep.machine import allocated_cores

SPARE_SECONDS = 5  # ranks keep the timeout themselves; past this, the launcher itself is stuck

_mpi_of: dict[tuple[str, ...], Mpi | None] = {}  # by program, for the later runs of a sweep


def execute(launch: Launch, scratch: Path) -> Outcome:
    outcome = Outcome(started=time.time())
    try:
        _before(launch, outcome)
        program = program_of(launch.command)
        if program not in _mpi_of:
            first = launch.command[0]
            located = os.path.join(launch.folder, first) if os.sep in first else first
            _mpi_of[program] = find_mpi([located, *launch.command[1:]])
        _start_ranks(launch, scratch / "raw", _mpi_of[program], outcome, guessed=True)
        if other := _other_mpi(scratch / "raw", outcome):
            _mpi_of[program] = other
            shutil.rmtree(scratch / "raw")
            os.truncate(launch.output, outcome.output_offset)
            _start_ranks(launch, scratch / "raw", other, outcome, guessed=False)
    except PerfkitError as error:
        outcome.problem = str(error)
    return outcome


def _before(launch: Launch, outcome: Outcome) -> None:
    if launch.before:
        shell = ["/bin/sh", "-c", launch.before]
        code = run_to_end(shell, launch, {**launcher_environment(launch), **launch.environment})
        if code != 0:
            ending = "timed out" if code is None else f"ended with exit status {code}"
            raise PerfkitError(f"The --before step {ending}. Run it by hand to see why.")
        outcome.output_offset = os.path.getsize(launch.output)


def _start_ranks(
    launch: Launch, raw: Path, mpi: Mpi | None, outcome: Outcome, *, guessed: bool
) -> None:
    threads = launch.record["threads"]
    environment = {**dict.fromkeys(THREAD_COUNTS, str(threads)), **launch.environment}
    deadlock = DeadlockWatch(launch, raw)
    settings = {
        "command": launch.command,
        "folder": launch.folder,
        "environment": environment | ({"PERFKIT_MPI_GUESSED": "1"} if guessed else {}),
        "threads": threads,
        "ranks_per_node": launch.ranks_per_node or launch.record["ranks"],
        "first_core": launch.first_core,
        "gate": launch.gate,
        "stdin": launch.stdin,
        "timeout": launch.timeout,
        "watch": (deadlock.pause, deadlock.least),
        "preload": _interposer(launch, mpi, outcome),
    }
    raw.mkdir()
    (raw / "launch").write_bytes(marshal.dumps(settings))
    line = launch_line(launch, mpi)
    outcome.launch_line = shlex.join(line)
    outcome.mpi_library = str(mpi.library) if mpi else None

    supervisor = [sys.executable, "-I", "-S", rank.__file__, str(raw)]
    outcome.started, start = time.time(), time.monotonic()
    outcome.exit_code = run_to_end(
        [*line, *supervisor], launch, launcher_environment(launch), SPARE_SECONDS, deadlock
    )
    outcome.wall_seconds = time.monotonic() - start
    outcome.deadlocked = deadlock.seconds
    if outcome.exit_code != 0 and not outcome.deadlocked:
        noted = (read_notes(path).get("timed_out") for path in raw.glob("*.rank"))
        outcome.timed_out = outcome.exit_code is None or any(noted)


def _interposer(launch: Launch, mpi: Mpi | None, outcome: Outcome) -> str:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "perfkit"
    outcome.unmeasured = None
    try:
        if sys.platform != "linux":
            raise PerfkitError("preloading and pinning need Linux")
        if not mpi:
            raise PerfkitError("no MPI library was found. Load or install the program's MPI")
        if not mpi.include:
            raise PerfkitError(f"{mpi.library} has no mpi.h. Install its development files")
        try:
            return str(interposer_for(mpi.library, mpi.include, Path(launch.cache or cache)))
        except OSError as error:
            raise PerfkitError(f"{error}. Name a writable folder in XDG_CACHE_HOME") from error
    except PerfkitError as error:
        outcome.unmeasured = str(error)
        return ""


def _other_mpi(raw: Path, outcome: Outcome) -> Mpi | None:
    """The MPI that the program loaded, if a script hid that it was not the one guessed."""
    for path in raw.glob("*.mpi"):
        with path.open("rb") as file:
            if library := read_header(file.fileno())[1]:
                return Mpi(Path(library)) if library != outcome.mpi_library else None
    return None


def main(scratch: Path) -> None:
    """The body of a Slurm job, or of one of many instances."""
    launch = Launch.read(scratch)
    if launch is None:
        sys.exit(f"{scratch} is gone, so this job has nothing to do")
    (scratch / "started").touch(exist_ok=False)  # a run is carried out once, even if requeued
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    outcome = execute(launch, scratch)
    outcome.nodes, outcome.cores = len(allocated_cores()), sum(allocated_cores())
    outcome.save(scratch)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except KeyboardInterrupt:
        sys.exit("The run was stopped from outside")
