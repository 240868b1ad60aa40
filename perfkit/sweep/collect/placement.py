"""Compares where a run's ranks were with where they were meant to be."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from perfkit.store.records import Rank
from perfkit.sweep.launch.files import Launch
from perfkit.units import plural

Facts = Mapping[str, Any]


def by_host(ranks: Iterable[Rank]) -> dict[str, list[Facts]]:
    hosts = defaultdict(list)
    for rank in ranks:
        hosts[rank.facts["host"]].append(rank.facts)
    return hosts


def too_few(on_host: Sequence[Facts], threads: int, unit: str) -> bool:
    """Whether threads must share one of the ranks' `cores` or `physical_cores`."""
    sharing = Counter(frozenset(facts[unit]) for facts in on_host if facts[unit])
    crowded = any(count * threads > len(allowed) for allowed, count in sharing.items())
    return crowded or len(frozenset().union(*sharing)) < sharing.total() * threads


def cores_used(ranks: Sequence[Rank], threads: int) -> int:
    """One for each thread, except where they are hardware threads of one core."""
    return sum(
        min(len(on_host) * threads, len({c for facts in on_host for c in facts["physical_cores"]}))
        if too_few(on_host, threads, "physical_cores") and not too_few(on_host, threads, "cores")
        else len(on_host) * threads
        for on_host in by_host(ranks).values()
    )


def misplacement(launch: Launch, ranks: Sequence[Rank], launch_line: str) -> str | None:
    """How a run that has succeeded differs from its plan, if it does."""
    hosts, threads = by_host(ranks), launch.record["threads"]
    nodes, fullest = launch.record["nodes"], max(map(len, hosts.values()))
    if launch.ranks_per_node and (len(hosts) != nodes or fullest > launch.ranks_per_node):
        return (
            f"The ranks ran on {plural(len(hosts), 'nodes')}, with up to {fullest} on each. The "
            f"plan was {plural(nodes, 'nodes')} with {launch.ranks_per_node}. Tell the launcher "
            f"({launch_line}) where to place them, with {{nodes}} in --mpiexec."
        )
    if launch.emulation or launch.start_barrier or launch.may_share_cores:
        return None
    for host, on_host in hosts.items():
        needed = len(on_host) * threads
        had_room = needed <= max(facts["available_cores"] for facts in on_host)
        if too_few(on_host, threads, "physical_cores" if had_room else "cores"):
            cores = {core for facts in on_host for core in facts["physical_cores"]}
            remedy = "Use fewer ranks or threads on each node"
            if had_room:
                remedy = (
                    f"Change how the launcher ({launch_line}), the MPI or the program binds them, "
                    "or try --bind spread"
                )
            return (
                f"Ranks shared cores on {host}: {plural(len(on_host), 'ranks')} with "
                f"{plural(needed, 'threads')} in all ran on {plural(len(cores), 'cores')}. "
                f"{remedy}."
            )
    return None
