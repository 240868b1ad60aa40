"""What a workload reported through `Job.curve` and `Job.field`."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from perfkit.report.document import Figure
from perfkit.report.figures import style
from perfkit.units import capital

MOST_SAMPLES = 4000  # in all the curves of one figure


def curves_figure(curves: Sequence[dict[str, Any]]) -> Figure:
    """Curves of one name. Where there are more than colours, they share one."""
    few = len(curves) <= len(style.LINES)
    colours = cycle(style.LINES if few else [style.tint(style.LINES[0], 0.35)])
    traces = []
    for curve, colour in zip(curves, colours, strict=False):
        x, y = np.array(curve["x"], float), np.array(curve["y"], float)
        samples = min(len(x), max(20, MOST_SAMPLES // len(curves)))
        kept = np.linspace(0, len(x) - 1, samples).round().astype(int)
        traces.append(
            {
                **style.marks("measured", colour),
                "mode": "lines+markers" if len(x) <= 30 and few else "lines",
                **dict.fromkeys(["name", "legendgroup"], style.wrapped(curve["line"])),
                "hoverinfo": "x+y+name" if curve["line"] else "x+y",
                **{"x": x[kept].tolist(), "y": y[kept].tolist()},
            }
        )
    first, heights = curves[0], [y for trace in traces for y in trace["y"]]
    return style.figure(
        traces,
        300,
        legend_rows=int(few and len(curves) > 1),
        xaxis=style.axis(capital(first["x_label"]), showline=True, showgrid=False),
        yaxis=style.value_axis(first["name"], heights, log=first["log"]),
        showlegend=few and len(curves) > 1,
    )


def field_figure(field: dict[str, Any], group: Sequence[dict[str, Any]]) -> Figure:
    """A field on the colour scale of its whole group, centred on zero if it has both signs."""
    values = np.concatenate([np.ravel(np.array(member["values"], float)) for member in group])
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
    scale = {"colorscale": "Cividis", "zmin": low, "zmax": high}
    if low < 0 < high:
        limit = max(-low, high)
        scale = {"colorscale": style.DIFFERENCES, "zmin": -limit, "zmax": limit}
    trace = {
        "type": "heatmap",
        "z": style.grid(field["values"]),
        **scale,
        "colorbar": style.colour_bar(exponentformat="e"),
        "hovertemplate": "%{z:.4g}<extra></extra>",
    }
    hidden = {"visible": False, "constrain": "domain"}
    margin = {"l": 0, "r": 56, "t": 8, "b": 8}
    return style.figure(
        [trace], 240, xaxis=hidden, yaxis=hidden | {"scaleanchor": "x"}, margin=margin
    )
