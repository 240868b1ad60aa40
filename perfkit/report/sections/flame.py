"""Each series' call tree at its largest point, and its costliest functions as it scales."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from perfkit.frames import rows
from perfkit.report.document import Chart, Content, Group, Table, words
from perfkit.report.figures.flame import flame_figure
from perfkit.report.view import View
from perfkit.report.wording.points import in_own_units, ranged, titled
from perfkit.study import POINT, Study, largest_points
from perfkit.units import plural, scale, time_writer

SHOWN_FUNCTIONS, SHOWN_POINTS, EXPORTED_FUNCTIONS = 12, 7, 50


def content(study: Study, view: View) -> Iterator[Content]:
    return (_groups(part, view) for part in view.shown(study).parts())


def _groups(study: Study, view: View) -> Iterator[Group]:
    trees, points = study.call_tree(baseline=view.baseline), study.points(baseline=view.baseline)
    for point in rows(largest_points(points)):
        if (tree := trees[trees["series"] == point.series]).empty:
            continue
        caption = "A bar's width is its time, with that of the functions under it."
        if tree["loss"].notna().any():
            baseline = plural(point.baseline, study.unit)
            caption += f" Orange is time that ideal scaling from {baseline} would not take."
        title = f"Call tree on {scale(point.ranks, study.unit, point.origin)}"
        chart = Chart(f"flame-{point.series}", title, flame_figure(tree), caption, wide=True)
        table = _across(points[points["series"] == point.series], study.functions, study.unit)
        yield Group(point.series, [chart, table])


def _across(points: pd.DataFrame, functions: pd.DataFrame, unit: str) -> Table:
    """A column for each point, and a row for those functions that take most of some point."""
    own = functions.merge(points[[*POINT, "seconds"]])
    names = ["function", "library"]
    share = (own["self_seconds"] / own["seconds"]).groupby([own[name] for name in names]).max()
    costliest = share.nlargest(EXPORTED_FUNCTIONS).index.to_frame(index=False)
    own, shown = costliest.merge(own.drop(columns="seconds")), costliest.head(SHOWN_FUNCTIONS)
    chosen = np.unique(np.linspace(0, len(points) - 1, SHOWN_POINTS).round().astype(int))
    written, columns = time_writer(own["self_seconds"]), []
    for point in rows(points.iloc[chosen]):
        at = own[(own["ranks"] == point.ranks) & (own["origin"] == point.origin)]
        heading = scale(point.ranks, unit, point.origin)
        columns.append(ranged(heading, shown.merge(at, how="left"), "self_seconds", written))
    return Table(
        titled("Costliest functions, in self seconds per rank", points),
        [words("Function", shown["function"], "code"), *columns, words("In", shown["library"])],
        caption="A dash means that no sample fell there.",
        name=f"functions-{points['series'].iloc[0]}",
        exact=in_own_units(own, unit),
    )
