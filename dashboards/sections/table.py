"""The table of points."""

from collections.abc import Iterator

import pandas as pd

from perfkit.analysis.units import MISSING, cost_unit, number, percent
from perfkit.dashboards.figures.style import capital
from perfkit.dashboards.findings import Findings
from perfkit.dashboards.markup import Content, element
from perfkit.dashboards.view import View
from perfkit.dashboards.widgets import card, exports, meter, origin_tag, table

EXPORTED = [
    *("series", "kind", "ranks", "nodes", "threads", "origin", "runs", "seconds", "low", "high"),
    *("wall_seconds", "speedup", "efficiency", "core_hours"),
]
TIMERS = {
    "recorded": "the slowest rank's time outside startup",
    "program": "the program's own timer",
    "wall": "the process's wall time",
    "imported": "the time in the file",
}


def points_table(findings: Findings, view: View) -> Iterator[Content]:
    shown = findings.shown(view)
    if not shown:
        return
    points = findings.with_predictions(view)
    unit, cost = findings.unit, cost_unit(findings.unit)
    exact = points[EXPORTED].drop(columns=["nodes"] if unit == "nodes" else [])
    exact = exact.rename(columns={"ranks": unit, "core_hours": cost.replace("-", "_").lower()})
    saves = exports("scaling", exact, pd.DataFrame(_spelt(points, unit)))

    points = points[points["series"].isin(list(shown))]
    columns: dict[str, list[Content]] = {k: list(v) for k, v in _spelt(points, unit).items()}
    columns["Efficiency"] = list(map(meter, points["efficiency"]))
    columns["Origin"] = list(map(origin_tag, points["origin"]))
    if "Series" in columns:
        firsts = zip(points["series"], points["series"].duplicated(), strict=True)
        columns["Series"] = [None if again else element("b", name) for name, again in firsts]
    timers = " or ".join(TIMERS[timer] for timer in points["timer"].dropna().unique())
    caption = f"Seconds is the median over runs of {timers}. {capital(cost)} are for one whole run."
    content = table(columns, text=["Series", "Origin"])
    yield card("Points", content, caption=caption, saves=saves)


def _spelt(points: pd.DataFrame, unit: str) -> dict[str, list[str]]:
    """The columns that say something, as text."""
    intervals = zip(points["low"], points["high"], strict=True)
    columns = {
        "Series": list(points["series"]) if points["series"].nunique() > 1 else [],
        "Origin": list(points["origin"]),
        capital(unit): _whole(points["ranks"]),
    }
    if unit != "nodes" and (points["nodes"].dropna() > 1).any():
        columns["Nodes"] = _whole(points["nodes"])
    if (points["threads"].dropna() > 1).any():
        columns["Threads"] = _whole(points["threads"])
    columns |= {
        "Runs": _whole(points["runs"]),
        "Seconds": list(map(number, points["seconds"])),
        "90% interval": [
            MISSING if pd.isna(low) else f"{number(low)} – {number(high)}"
            for low, high in intervals
        ],
        "Wall time": list(map(number, points["wall_seconds"])),
        "Speedup": list(map(number, points["speedup"])),
        "Efficiency": list(map(percent, points["efficiency"])),
        capital(cost_unit(unit)): list(map(number, points["core_hours"])),
    }
    return {name: cells for name, cells in columns.items() if set(cells) - {MISSING}}


def _whole(counts: "pd.Series[float]") -> list[str]:
    return [MISSING if pd.isna(count) else f"{count:,.0f}" for count in counts]
