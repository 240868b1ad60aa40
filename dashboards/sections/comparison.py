"""Two studies, point by point and region by region."""

from collections.abc import Iterator

import pandas as pd

from perfkit.analysis.scaling.compare import Comparison, compare
from perfkit.dashboards.figures.comparison import changes_figure, times_figure
from perfkit.dashboards.figures.style import LINES
from perfkit.dashboards.findings import Findings
from perfkit.dashboards.markup import Content, Element, Plot, element
from perfkit.dashboards.widgets import card, caution, chart, exports, group, table
from perfkit.errors import PerfkitError
from perfkit.units import MISSING, capital, number, plural

MOST_POINTS, MOST_REGIONS = 100, 12


def comparison(before: Findings, after: Findings) -> Iterator[Content]:
    try:
        found = compare(before.source, after.source)
    except PerfkitError as error:
        yield caution(str(error))
        return
    unit, points = before.unit, found.points
    sentences = (element("p", sentence) for sentence in _sentences(found, unit))
    headline = element("p.headline", f"Before: {before.source.name}. After: {after.source.name}.")
    yield element("div.card.verdict", headline, sentences)
    if len(points):
        drawn = points[pd.factorize(points["series"])[0] < len(LINES)]
        times = Plot("before-and-after", "Before and after", times_figure(drawn, unit))
        changes = Plot("change", "Change in time", changes_figure(drawn, unit))
        yield group("", [chart(times), chart(changes, "Bars are 90% intervals.")])
        yield _table("Points", points, MOST_POINTS, unit)
    regions = found.regions[~found.regions["verdict"].isin(["same", "unclear"])]
    if len(regions):
        moved = (regions["after"].fillna(0) - regions["before"].fillna(0)).abs()
        regions = regions.loc[moved.sort_values(ascending=False).index]
        yield _table("Regions that changed", regions, MOST_REGIONS, unit)


def _sentences(found: Comparison, unit: str) -> Iterator[str]:
    verdicts = found.points["verdict"].value_counts()
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.items())
    yield (
        f"{'A regression' if found.regressed else 'No regression'}. "
        f"Of {plural(len(found.points), 'shared points')}: {tally or 'none to test'}. "
        "A change counts if it is significant and over 5%."
    )
    for row in found.broken.to_dict("records"):
        yield f"Every run of {row['series']} on {plural(row['ranks'], unit)} now fails."
    yield from found.notes


def _table(title: str, rows: pd.DataFrame, most: int, unit: str) -> Element:
    intervals = zip(map(_signed, rows["low"]), map(_signed, rows["high"]), strict=True)
    spelt = pd.DataFrame(
        {
            **{name.title(): rows[name] for name in ("series", "region", "origin") if name in rows},
            capital(unit): rows["ranks"].map("{:,}".format),
            "Before (s)": rows["before"].map(number),
            "After (s)": rows["after"].map(number),
            "Change": rows["change"].map(_signed),
            "90% interval": [
                low if low == MISSING else f"{low} to {high}" for low, high in intervals
            ],
            "Verdict": rows["verdict"],
        }
    )
    columns: dict[str, list[Content]] = {name: list(spelt[name][:most]) for name in spelt.columns}
    columns["Verdict"] = [element(f"span.{verdict}", verdict) for verdict in rows["verdict"][:most]]
    return card(
        title,
        table(columns, text=["Series", "Region", "Origin"]),
        caption=f"The first {most} of {len(rows):,}." if len(rows) > most else "",
        saves=exports(f"compared-{title.split()[0].lower()}", rows, spelt),
    )


def _signed(change: float) -> str:
    return MISSING if pd.isna(change) else f"{change:+.1%}"
