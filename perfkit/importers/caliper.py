"""Caliper's .cali profiles, read by Caliper's own reader."""

import io
import re
from collections import defaultdict
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.importers.profile import Profile, from_self_times, from_totals, path_of
from perfkit.importers.tables.headings import SECONDS_IN, role

MAGIC = "__rec="
_OUTSIDE = "outside regions"
_DURATION = re.compile(
    r"(?:(?:sum|avg|inclusive|scale|iscale)#)*time(?:\.inclusive)?\.duration(?:\.ns)?"
)


def run(text: str, assume_ranks: int | None) -> tuple[dict[str, object], Profile]:
    import caliperreader
    from caliperreader.readererror import ReaderError

    reader = caliperreader.CaliperReader()
    try:
        if re.search(r"^__rec=node,id=0*(\d+),.*,parent=0*\1\b", text, re.MULTILINE):
            raise ValueError("a node is its own parent")  # the reader would never return
        reader.read(line for line in io.StringIO(text) if line.strip())
        records = [r for r in reader.records if r.get("spot.channel") != "timeseries"]
        facts = reader.globals
        seen = {record["mpi.rank"] for record in records if "mpi.rank" in record}
        ranks = int(
            facts.get("mpi.world.size") or facts.get("jobsize") or assume_ranks or len(seen)
        )
        if not ranks:
            raise PerfkitError("it records no rank count. Give it with --assume-ranks.")
        profile, seconds = _profile(reader, records, ranks)
    except (
        ReaderError,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        StopIteration,
    ) as error:
        raise PerfkitError(f"Caliper cannot read it ({error!r:.80}). Record it again.") from error
    row: dict[str, object] = {
        name: facts[name]
        for name in facts
        if "." not in name and role(name) in ("setting", "size", "work")
    }
    row["program"] = str(facts.get("executable", "")).rpartition("/")[2] or None
    row |= {"nodes": facts.get("numhosts"), "threads": facts.get("threads")}
    return row | {"ranks": ranks, "time": seconds}, profile


def _profile(reader: Any, records: list[dict[str, Any]], ranks: int) -> tuple[Profile, float]:
    """The regions, and the time of the slowest rank."""
    present = list(dict.fromkeys(n for record in records for n in record if _DURATION.fullmatch(n)))
    # `avg#sum#…` averages over ranks, while `avg#time…` averages over one rank's calls.
    over_ranks = [name for name in present if name.startswith("avg#") and name.count("#") > 1]
    per_rank = [name for name in present if not name.startswith("avg#")]
    if not over_ranks + per_rank:
        raise PerfkitError("it holds no times. Record with CALI_CONFIG=spot.")
    name = min(over_ranks or per_rank, key=lambda name: _includes(name) != bool(over_ranks))
    build = from_totals if _includes(name) else from_self_times
    unit = reader.attribute(name).get("attribute.unit") or reader.attribute(name).get("time.unit")
    scaled = "scale" in name or not name.endswith(".ns")
    factor = SECONDS_IN.get(unit) or (1 if scaled else 1e-9)

    def times(metric: str, among: list[dict[str, Any]]) -> dict[str, float]:
        found: dict[str, float] = defaultdict(float)
        for record in (record for record in among if metric in record):
            found[path_of(*record.get("path", [_OUTSIDE]))] += float(record[metric]) * factor
        return found

    if over_ranks:
        # The average is over the ranks that entered a region; the sum gives it over all of them.
        means, sums = times(name, records), times(f"sum{name[3:]}", records)
        partial = {p: sums[p] / ranks for p in sums if sums[p] / ranks < means[p] * 0.9999}
        profile = build(means | partial)
        for path, seconds in times(f"max{name[3:]}", records).items():
            setattr(profile[path], "total_max" if _includes(name) else "self_max", seconds)
        roots = _roots(profile)
        slowest = profile[roots[0]].total_max if len(roots) == 1 else None
        return profile, slowest or sum(profile[root].total_mean or 0 for root in roots)

    grouped = defaultdict(list)
    for record in records:
        grouped[int(record.get("mpi.rank", -1))].append(record)
    each = {
        rank: build(times(name, own))
        for rank, own in grouped.items()
        if rank >= 0 or len(grouped) == 1
    }
    profile = _over_ranks(each)
    roots = _roots(profile)
    return profile, max(
        sum(own[root].total_mean or 0 for root in roots if root in own) for own in each.values()
    )


def _includes(metric: str) -> bool:
    return "inclusive" in metric or "iscale" in metric


def _over_ranks(each: dict[int, Profile]) -> Profile:
    own: dict[str, dict[int, float]] = defaultdict(dict)
    for rank, regions in each.items():
        for path, region in regions.items():
            own[path][rank] = region.self_mean or 0
    profile = from_self_times({path: sum(own[path].values()) / len(each) for path in own})
    for path, by_rank in own.items() if -1 not in each else ():
        region = profile[path]
        region.by_rank, region.self_max = by_rank, max(by_rank.values())
        region.slowest_rank = max(by_rank, key=by_rank.__getitem__)
        region.total_max = max(each[rank][path].total_mean or 0 for rank in by_rank)
    return profile


def _roots(profile: Profile) -> list[str]:
    """The outermost regions that make up the run. Given `main`, all outside it is startup."""
    if "main" not in profile:
        return [path for path in profile if "/" not in path]
    for path in [path for path in profile if path.partition("/")[0] != "main"]:
        profile[path].category = "startup"
    return ["main"]
