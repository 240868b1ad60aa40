"""The table of points."""

from collections.abc import Iterator

import pandas as pd

from perfkit.analysis.scaling.tables import TIMERS, in_own_units, spelt_points
from perfkit.dashboards.findings import Findings
from perfkit.dashboards.markup import Content, element
from perfkit.dashboards.view import View
from perfkit.dashboards.widgets import card, exports, meter, origin_tag, table
from perfkit.units import capital, cost_unit

EXPORTED = [
    *("series", "kind", "ranks", "nodes", "threads", "origin", "runs", "seconds", "low", "high"),
    *("wall_seconds", "speedup", "efficiency", "core_hours"),
]


def points_table(findings: Findings, view: View) -> Iterator[Content]:
    if not (shown := findings.shown(view)):
        return
    points, unit, cost = findings.drawn(view), findings.unit, cost_unit(findings.unit)
    spelt = spelt_points(points, unit)
    others = findings.points[~findings.points["series"].isin(shown) & (len(shown) > 1)]
    exact = in_own_units(pd.concat([points, others])[EXPORTED], unit)
    saves = exports("scaling", exact, pd.DataFrame(spelt))

    columns: dict[str, list[Content]] = {name: list(cells) for name, cells in spelt.items()}
    columns["Efficiency"] = list(map(meter, points["efficiency"]))
    columns["Origin"] = list(map(origin_tag, points["origin"]))
    if "Series" in columns:
        firsts = zip(points["series"], points["series"].duplicated(), strict=True)
        columns["Series"] = [None if again else element("b", name) for name, again in firsts]
    timers = " or ".join(TIMERS[timer] for timer in points["timer"].dropna().unique())
    caption = f"Seconds is the median over runs of {timers}. {capital(cost)} are for one whole run."
    content = table(columns, text=["Series", "Origin"])
    yield card("Points", content, caption=caption, saves=saves)
