"""Reasons to doubt the numbers of a run that succeeded."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from perfkit.record.interposer.functions import FUNCTIONS
from perfkit.record.rank import first_sibling
from perfkit.store.schema import Run
from perfkit.sweep.collect.raw import RawRank
from perfkit.sweep.collect.tables import RunTables
from perfkit.sweep.launch.files import Outcome

# Other work on a host is reported past both: cores kept busy on average, and CPU seconds.
OTHER_CORES, OTHER_SECONDS = 0.25, 0.5
OVERLAP = 0.05  # of the run time
SHARED_CORES = "Ranks shared a core, so these times do not show how the program scales."
SPAWNS = [number for number, function in enumerate(FUNCTIONS) if function.kind == "SPAWN"]


def doubts(run: Run, outcome: Outcome, ranks: Sequence[RawRank], alone: bool) -> Iterator[str]:
    records = [rank.mpi for rank in ranks if rank.mpi]
    if outcome.unmeasured:
        yield f"Communication was not measured: {outcome.unmeasured}."
    elif len(records) < len(ranks) and run.ranks > 1:
        yield (
            "Communication was not measured: no call of MPI_Init was seen. Unless MPI is linked "
            "statically, the ranks were separate copies of one program."
        )
    if any(function in SPAWNS for record in records for function in record.totals["function"]):
        yield "The program spawned more MPI processes, which were neither recorded nor pinned."
    if any(record.head["lost_totals"] for record in records):
        yield "Some MPI time counts as work: there were too many regions to keep it apart."
    if any(r.python and r.python.marks_regions and "exit" not in r.python.snapshots for r in ranks):
        yield "Regions were lost, because compiled code ended the process. Let Python end it."
    if run.timer == "recorded" and (run.seconds or 0) < min(0.002, (run.wall_seconds or 0) / 100):
        yield (
            "Nearly all of the time was startup. To time work that a module does as it is "
            "imported, mark it as a `solve` region. For work before MPI_Init, use --time-regex."
        )
    yield from contention(ranks, run.threads) if alone else ()


def overlapping_threads(recorded: RunTables) -> Iterator[str]:
    if recorded.overlapped > OVERLAP * recorded.seconds.sum():
        yield (
            "Threads were in MPI while the main thread went on. That time is in the table "
            "`threads`, and not in `communication`."
        )


def contention(ranks: Sequence[RawRank], threads: int, *, other_work: bool = True) -> Iterator[str]:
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
