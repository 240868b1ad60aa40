"""Time columns beside the total, such as `solve_time` and `io`, as regions."""

import math

import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.importers.interpret import columns, names
from perfkit.importers.interpret.options import Reading
from perfkit.importers.interpret.profile import Profile, Region, path_of
from perfkit.importers.interpret.table import Table, listed
from perfkit.store.schema import CATEGORIES

_CATEGORY = {
    **{category: category for category in CATEGORIES},
    **dict.fromkeys(["comm", "comms", "mpi"], "communication"),
    **dict.fromkeys(["compute", "computation", "comp"], "solve"),
    "ipero": "io",
}
_NOT_A_PART = names.vocabulary("min max minimum maximum per queue queued best worst serial")


def read_parts(
    others: dict[str, "pd.Series[str]"],
    totals: "pd.Series[float]",
    unit: str,
    table: Table,
    reading: Reading,
) -> tuple[list[str], dict[int, Profile]]:
    """The columns that were read, and each line's regions in seconds."""
    parts: dict[str, tuple[str | None, list[float]]] = {}
    for name, cells in others.items():
        words = names.timed(name)
        category = _CATEGORY.get("".join(words) if words else names.key(name))
        if names.scale_unit(name) or names.is_processor_time(name):
            continue
        if category or (words and not _NOT_A_PART & {*words} and not words[-1].isdigit()):
            try:
                seconds = columns.seconds(cells, names.time_unit(name) or unit, table, reading)
            except PerfkitError:
                continue  # not times after all
            parts[name] = category, seconds.tolist()
    if not parts:
        return [], {}

    inside = [seconds for category, seconds in parts.values() if category != "startup"]
    left = totals - pd.DataFrame(inside, columns=totals.index).sum()
    disjoint = not (left < -0.1 * totals).any()
    table.notes.append(
        f"Read {listed(parts)} as parts of the run."
        + ("" if disjoint else " They add up to more than it, so they give no breakdown.")
    )
    profiles, paths = {}, {name: path_of(name) for name in parts}
    for row, (line, total, other) in enumerate(zip(totals.index, totals, left, strict=True)):
        profile = {
            paths[name]: Region(category, self_mean=seconds[row], total_mean=seconds[row])
            if disjoint
            else Region(total_mean=seconds[row])
            for name, (category, seconds) in parts.items()
            if not math.isnan(seconds[row])
        }
        if profile and disjoint and other > 1e-6 * total:
            profile.setdefault("other", Region(self_mean=other, total_mean=other))
        profiles[line] = profile
    return list(parts), profiles
