"""Says why a run failed, from what its ranks left."""

import math
import re
import signal
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from perfkit.record.interposer.functions import FUNCTIONS
from perfkit.store.layout import read_tail
from perfkit.sweep.collect.raw import OTHER_THREAD, RawRank
from perfkit.sweep.collect.tree import RankTree
from perfkit.sweep.launch.files import Launch, Outcome

STUCK_SECONDS = 0.2
_ERROR_LINE = re.compile(r"^(?:error: )?((?:(?<=error: )|[\w.]*Error: |ERROR: ).*)$", re.MULTILINE)


def cause_of_failure(launch: Launch, outcome: Outcome, ranks: Sequence[RawRank]) -> str | None:
    wanted = launch.record["ranks"]
    if outcome.problem:
        return f"{outcome.problem} {whereabouts(ranks)}".strip()
    if outcome.deadlocked:
        return (
            f"Stopped in a deadlock: every rank had waited in one MPI call for "
            f"{outcome.deadlocked:.4g} s. {whereabouts(ranks)} Check that their calls match, or "
            "raise --deadlock-after if one call can take that long."
        )
    if outcome.timed_out:
        stuck = len(ranks) == wanted and all(map(_was_stuck, ranks))
        ending = "a deadlock, since every rank was waiting in MPI" if stuck else "a timeout"
        remedy = "Check that their calls match" if stuck else "Raise --timeout if it needs longer"
        places = whereabouts(ranks) if ranks else "No rank had started."
        parts = (f"Stopped after {launch.timeout:g} s: {ending}.", places, f"{remedy}.")
        return " ".join(filter(None, parts))

    if launch.stdin_withheld and any(rank.facts.get("read_stdin") for rank in ranks):
        return (
            "Rank 0 read its standard input, but that is a pipe which was silent, or which a "
            "script may be reading. Add `--stdin -` to pass it on, or `< /dev/null` for no input."
        )
    if any(rank.facts["mpi_programs"] > 1 for rank in ranks):
        return (
            "A rank started several MPI processes. Take mpiexec out of the script, since perfkit "
            "starts the ranks itself, and move other MPI programs to --before."
        )
    sizes = {rank.mpi.head["size"] for rank in ranks if rank.mpi}
    if sizes - {wanted}:
        started = (
            f"{len(ranks)} separate one-rank programs" if sizes == {1} else f"{max(sizes)} ranks"
        )
        return (
            f"The launcher ({outcome.launch_line}) started {started}, not one of {wanted} ranks. "
            "Give --mpiexec the launch line of the program's own MPI, or leave it out."
        )
    crashed = [r for r in ranks if r.facts.get("exit_code") and "stopped" not in r.facts]
    if crashed:
        return _crash(min(crashed, key=lambda rank: rank.facts["ended_at"]), Path(launch.output))
    if outcome.exit_code:
        return (
            f"The launcher ({outcome.launch_line}) ended with exit status {outcome.exit_code}, as "
            "after MPI_Abort or a rank that left without MPI_Finalize. See the output."
        )
    finished = [rank.rank for rank in ranks if rank.facts.get("exit_code") == 0]
    if finished != list(range(wanted)):
        return (
            f"{len(finished)} ranks finished where {wanted} were asked for. Check the launch line "
            f"({outcome.launch_line}), and that every node can write to the study folder."
        )
    return None


def whereabouts(ranks: Sequence[RawRank]) -> str:
    """As in "Ranks 0-2 were in 'halo' (MPI_Recv). Rank 3 was in 'output'." """
    places = defaultdict(list)
    for rank in ranks:
        if _ended_by_itself(rank):
            places["already finished"].append(rank.rank)
        elif rank.place:
            noted = rank.place["region"]
            if noted == OTHER_THREAD and rank.place["in_call"] >= 0:  # killed with no warning
                noted = rank.place["call_region"]
            branch = RankTree(rank, with_times=False).branches.get(noted)
            region = f"in '{branch.path}'" if branch and branch.path else "outside any region"
            region = "somewhere not noted" if noted == OTHER_THREAD else region
            places[f"{region} ({call})" if (call := _call(rank)) else region].append(rank.rank)
    return " ".join(
        f"Rank {numbers[0]} was {place}."
        if len(numbers) == 1
        else f"Ranks {_ranges(numbers)} were {place}."
        for place, numbers in list(places.items())[:20]
    )


def _crash(rank: RawRank, output: Path) -> str:
    code = rank.facts["exit_code"]
    if code > 0 and not (code == 128 + signal.SIGKILL and rank.facts["out_of_memory"]):
        errors = _ERROR_LINE.findall(read_tail(output, 60)) if output.exists() else []
        why = f": {errors[-1][:400]}" if errors else ". Its output should say why."
        return f"Rank {rank.rank} ended with exit status {code}{why}"
    if rank.facts["out_of_memory"]:
        return (
            f"Rank {rank.rank} ran out of memory and was killed, at "
            f"{rank.facts['peak_bytes'] / 2**20:,.0f} MiB. Use a smaller problem or more nodes."
        )
    name = signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
    remedy = "A memory or time limit is the usual sender" if name == "SIGKILL" else "Debug it alone"
    return f"Rank {rank.rank} was killed by {name}. {remedy}."


def _ended_by_itself(rank: RawRank) -> bool:
    code = rank.facts.get("exit_code")
    return "stopped" not in rank.facts and code not in (None, -signal.SIGTERM)


def _was_stuck(rank: RawRank) -> bool:
    """Whether it had been waiting for others, and was not just passing through a call."""
    if _ended_by_itself(rank) or not rank.place.get("waiter"):
        return False
    stopped: float = rank.facts.get("stopped", math.inf)
    return stopped - rank.place["call_start"] / 1e9 > STUCK_SECONDS


def _call(rank: RawRank) -> str | None:
    if _ended_by_itself(rank):
        return None
    if rank.place.get("finalize_start"):
        return "MPI_Finalize"
    return FUNCTIONS[number].name if (number := rank.place.get("in_call", -1)) >= 0 else None


def _ranges(numbers: list[int]) -> str:
    present = set(numbers)
    firsts = [n for n in numbers if n - 1 not in present]
    lasts = [n for n in numbers if n + 1 not in present]
    spans = [str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True)]
    return ", ".join(spans[:10]) + (", ..." if len(spans) > 10 else "")
