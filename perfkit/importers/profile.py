"""The regions of one imported run."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from perfkit.errors import PerfkitError
from perfkit.store.regions import lineage

MAX_DEPTH = 200


@dataclass
class RegionTimes:
    """A row of the `regions` table. What the format does not give is None."""

    category: str | None = None
    calls: float | None = None
    self_mean: float | None = None
    self_max: float | None = None
    total_mean: float | None = None
    total_max: float | None = None
    slowest_rank: int | None = None
    by_rank: Mapping[int, float] = field(default_factory=dict)
    """Self time."""


Profile = dict[str, RegionTimes]


def path_of(*names: str) -> str:
    """A stroke inside a name, as in "I/O", becomes U+2215, which does not part a path."""
    if len(names) > MAX_DEPTH:
        raise PerfkitError(f"its regions nest over {MAX_DEPTH} deep. Record fewer levels.")
    return "/".join(name.strip().replace("/", "∕") or "unnamed" for name in names)


def from_totals(totals: Mapping[str, float]) -> Profile:
    """From times that include those of the regions inside."""
    own = dict(totals)
    for path, seconds in totals.items():
        parent = next((p for p in lineage(path) if p != path and p in totals), None)
        if parent is not None:
            own[parent] -= seconds
    return _categorised(
        {p: RegionTimes(self_mean=max(own[p], 0), total_mean=totals[p]) for p in own}
    )


def from_self_times(own: Mapping[str, float]) -> Profile:
    totals: dict[str, float] = {}
    for path, seconds in own.items():
        for around in reversed(list(lineage(path))):
            totals[around] = totals.get(around, 0) + seconds
    return _categorised(
        {p: RegionTimes(self_mean=own.get(p, 0), total_mean=totals[p]) for p in totals}
    )


def _categorised(profile: Profile) -> Profile:
    """Where MPI calls were timed, the rest is `solve`. Where they were not, nothing is known."""
    for path, region in profile.items():
        call = next((name for name in path.split("/") if name.startswith("MPI_")), None)
        if call:
            region.category = "io" if call.startswith("MPI_File") else "communication"
        if call and call.rstrip("()") in ("MPI_Init", "MPI_Init_thread", "MPI_Finalize"):
            region.category = "overhead"  # the imported time includes it, so it is not startup
    if any(region.category for region in profile.values()):
        for region in profile.values():
            region.category = region.category or "solve"
    return profile
