"""The heat map of one problem's layouts."""

import numpy as np
import pandas as pd

from perfkit.frames import rows
from perfkit.report.document import Figure
from perfkit.report.figures import style
from perfkit.report.wording.layouts import layout
from perfkit.units import number, percent


def layouts_figure(layouts: pd.DataFrame) -> Figure:
    """A row for each count of cores. The colour compares layouts within a row."""
    cores, threads = (sorted(set(layouts[name])) for name in ("cores", "threads"))
    slowdown = np.full((len(cores), len(threads)), np.nan)
    written, described = (np.full(slowdown.shape, "", object) for _ in range(2))
    for row in rows(layouts):
        cell = cores.index(row.cores), threads.index(row.threads)
        slowdown[cell] = row.slowdown
        seconds = f"{number(row.seconds)} s"
        written[cell] = f"<b>{seconds}</b>" if row.fastest else seconds
        lag = "the fastest" if row.fastest else f"{percent(row.slowdown)} longer than the fastest"
        described[cell] = f"{layout(row)}, measured<br>{seconds}, {lag}"
    trace = {
        "type": "heatmap",
        "z": style.grid(slowdown),
        **{"xgap": 2, "ygap": 2, "hoverongaps": False},
        **{"zmin": 0, "zmax": max(0.2, np.nanmax(slowdown))},
        "colorscale": [[0, "#cfe6f5"], [0.1, "#f6f1ea"], [1, "#eb9a5c"]],
        "colorbar": style.colour_bar("Longer than the fastest", tickformat=".0%"),
        **{"text": written.tolist(), "texttemplate": "%{text}", "textfont": {"color": style.INK}},
        **{"hovertext": described.tolist(), "hoverinfo": "text"},
    }
    return style.figure(
        [trace],
        max(220, 100 + 36 * len(cores)),
        legend_rows=0,
        xaxis=style.named_axis([f"{count:,}" for count in threads], "Threads per rank"),
        yaxis=style.named_axis([f"{count:,}" for count in cores], "Cores"),
    )
