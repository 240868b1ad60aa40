"""Instances that ran side by side."""

from typing import Any

import numpy as np
import pandas as pd

from perfkit.report.document import Figure
from perfkit.report.figures import style
from perfkit.units import number

LOOKS = {True: ("counted", style.LINES[0]), False: ("not counted", style.LINES[5])}


def instances_figure(instances: pd.DataFrame, minutes: bool) -> Figure:
    """A bar from each instance's start to its stop, in the order of their stops."""
    instances = instances.dropna(subset=["start", "stop"]).sort_values("stop")
    instances = instances.assign(row=np.arange(1, len(instances) + 1))
    scale = 60 if minutes else 1
    traces = [
        {
            **{"type": "bar", "orientation": "h", "name": name, "legendgroup": name},
            "y": rows["row"].tolist(),
            "base": (rows["start"] / scale).tolist(),
            "x": ((rows["stop"] - rows["start"]) / scale).tolist(),
            "marker": {"color": colour, "line": {"width": 0}},
            **style.hover(map(_describe, rows.itertuples())),
        }
        for counts, (name, colour) in LOOKS.items()
        if len(rows := instances[instances["counted"] == counts])
    ]
    return style.figure(
        traces,
        xaxis=_time_axis(minutes),
        yaxis=style.count_axis("Instance, in finishing order", len(instances)),
        barmode="overlay",
        bargap=0.25 if len(instances) <= 64 else 0,
    )


def throughput_figure(finished: pd.DataFrame, minutes: bool) -> Figure:
    """`finished` comes from `as_they_finish`."""
    traces = [
        {
            **{"type": "scatter", "mode": "markers", "name": name, "legendgroup": name},
            "cliponaxis": False,
            "x": (rows["stop"] / (60 if minutes else 1)).tolist(),
            "y": rows["models_per_minute"].tolist(),
            "marker": {"color": colour, "size": 8 if len(finished) <= 64 else 4},
            **style.hover(
                f"{models:,} finished: {number(rate)} per minute"
                for models, rate in zip(rows["models"], rows["models_per_minute"], strict=True)
            ),
        }
        for counts, (name, colour) in LOOKS.items()
        if len(rows := finished[finished["counted"] == counts])
    ]
    y = style.axis("Instances per minute", rangemode="tozero")
    return style.figure(traces, xaxis=_time_axis(minutes), yaxis=y)


def _time_axis(minutes: bool) -> dict[str, Any]:
    title = f"{'Minutes' if minutes else 'Seconds'} from the first start"
    return style.axis(title, rangemode="tozero", showline=True)


def _describe(row: Any) -> str:
    reason = f"\n{row.reason}" if isinstance(row.reason, str) else ""
    return f"instance {row.instance}: {number(row.stop - row.start)} s{reason}"
