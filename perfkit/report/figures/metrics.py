"""One of the program's own figures against scale."""

from itertools import cycle

import pandas as pd

from perfkit.frames import by_series
from perfkit.report.document import Figure
from perfkit.report.figures import style
from perfkit.units import plural, significant


def metric_figure(metric: str, points: pd.DataFrame, unit: str) -> Figure:
    """`points` holds one metric's rows of `Study.metrics`."""
    traces, lines = [], by_series(points)
    for (series, own), colour in zip(lines.items(), cycle(style.LINES)):
        ranks, least, value, most = (
            style.cells(own, c) for c in ("ranks", "least", "value", "most")
        )
        described = (
            f"{series}\n{plural(row.ranks, unit)}, measured\n{significant(row.value)} {metric}"
            for row in own
        )
        traces.append(
            style.marks("measured", colour)
            | style.intervals(least, value, most, colour)
            | style.hover(described)
            | {"x": ranks, "y": value, "name": style.wrapped(series)}
        )
    return style.figure(
        traces,
        legend_rows=len(lines) * (len(lines) > 1),
        showlegend=len(lines) > 1,
        xaxis=style.scale_axis(points["ranks"], unit),
        yaxis=style.axis(metric, rangemode="tozero"),
    )
