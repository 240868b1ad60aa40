"""Warnings about the numbers of a run that succeeded."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from perfkit.record.interposer.functions import FUNCTIONS
from perfkit.record.rank import LINGER_SECONDS, first_sibling
from perfkit.record.recorder import MOST_NAMES, OTHERS
from perfkit.store.records import Rank
from perfkit.sweep.collect.tables import RunTables
from perfkit.sweep.launch.files import Outcome

# Other work on a host is reported past both: cores kept busy on average, and CPU seconds.
OTHER_CORES, OTHER_SECONDS = 0.25, 0.5
OVERLAP = 0.05  # of the run time
SHARED_CORES = "Ranks shared a core, so these times do not show how the program scales."
SPAWNS = [number for number, function in enumerate(FUNCTIONS) if function.kind == "SPAWN"]


def gaps_in_record(outcome: Outcome, ranks: Sequence[Rank]) -> Iterator[str]:
    processes = [process for rank in ranks for process in rank.processes]
    if outcome.unmeasured:
        yield f"Communication was not measured: {outcome.unmeasured}."
    elif len(ranks) > 1 and not ranks[0].uses_mpi:
        yield (
            "Communication was not measured: no call of MPI_Init was seen. Unless MPI is linked "
            "statically, the ranks were separate copies of one program."
        )
    if any(np.isin(process.call_sites[:, 1], SPAWNS).any() for process in processes):
        yield "The program spawned more MPI processes, which were neither recorded nor pinned."
    if any(process.head.get("lost_totals") for process in processes):
        yield "Some MPI time counts as work: there were too many regions to keep it apart."
    if any(process.lost_regions for process in processes):
        yield "Regions were lost, because compiled code ended the process. Let Python end it."
    if any(process.merged_names for process in processes):
        yield (
            f"The program has over {MOST_NAMES:,} regions or counters. Later ones were added to "
            f"{OTHERS!r} or to the region around them. Give every pass of a loop the same name."
        )
    if outcome.left_running:
        yield (
            f"A process that the program started was still running {LINGER_SECONDS} s after its "
            "end. It was left to finish, and may have slowed later runs."
        )


def gaps_in_samples(recorded: RunTables) -> Iterator[str]:
    if not recorded.profile.is_whole:
        yield "On this kind of processor, samples hold only the innermost compiled function."
    if recorded.profile.was_displaced:
        yield "Sampling ended early, because the program took its signal, SIGRTMAX-5, for itself."


def overlapping_threads(recorded: RunTables) -> Iterator[str]:
    if recorded.overlapped > OVERLAP * recorded.seconds.sum():
        yield (
            "Threads were in MPI while the main thread went on. That time is in the table "
            "`threads`, and not in `communication`."
        )


def contention(ranks: Sequence[Rank], threads: int, *, other_work: bool = True) -> Iterator[str]:
    hosts = defaultdict(list)
    for rank in ranks:
        hosts[rank.facts["host"]].append(rank.facts)
    found = set()
    for host, on_host in hosts.items():
        sharing = Counter(tuple(facts["cores"]) for facts in on_host if facts["cores"])
        cores = {core for allowed in sharing for core in allowed}
        crowded = any(count * threads > len(allowed) for allowed, count in sharing.items())
        if crowded or 0 < len(cores) < len(on_host) * threads:
            found.add(SHARED_CORES)
        elif len(hosts) == 1 and len({first_sibling(c) for c in cores}) < len(on_host) * threads:
            found.add("Ranks ran on hardware threads of one core, which scale worse than cores.")
        span = max(facts["end"] - facts["start"] for facts in on_host)
        own = sum(facts["cpu_seconds"] for facts in on_host)
        other = max(facts["host_busy_seconds"] for facts in on_host) - own
        if other_work and other > max(OTHER_SECONDS, OTHER_CORES * span):
            found.add(f"Other work was running on {host}. Measure on a quiet machine.")
    yield from sorted(found)[:5]
