"""A call tree as a flame graph, with callers above the functions that they call."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perfkit.frames import rows
from perfkit.report.document import Figure
from perfkit.report.figures import style
from perfkit.units import duration, percent

ROW = 18  # pixels
LETTERS = 130  # across a notebook's figure; assets/plots.js fits the names to a page's
DEEP, MOST_BARS = 24, 500
PASSED_ON = 0.98
"""In a DEEP tree, a caller shares the bar of a callee that has this much of its time."""


class Bar(NamedTuple):
    depth: int
    start: float
    nodes: list[Any]


def flame_figure(tree: pd.DataFrame) -> Figure:
    """`tree` has one series' rows of `Study.call_tree`."""
    below = defaultdict(list)
    for node in rows(tree.sort_values("seconds", ascending=False, kind="stable")):
        below[node.parent].append(node)
    bars = list(_bars(below, joined=False))
    if max(bar.depth for bar in bars) >= DEEP:
        bars = list(_bars(below, joined=True))
    bars = sorted(bars, key=lambda bar: (-bar.nodes[0].seconds, bar.depth))[:MOST_BARS]
    whole, depth = sum(node.seconds for node in below[-1]), 1 + max(bar.depth for bar in bars)
    seconds, loss = np.array([(bar.nodes[0].seconds, bar.nodes[0].loss) for bar in bars]).T
    names = [" › ".join(node.name for node in bar.nodes)[-400:] for bar in bars]
    room = (LETTERS * seconds / whole).astype(int)
    trace = {
        **{"type": "bar", "orientation": "h", "width": 1},
        "base": [round(bar.start, 7) for bar in bars],
        "x": seconds.round(7).tolist(),
        "y": [bar.depth for bar in bars],
        "text": [
            style.label(name, n) if n > 3 else "" for name, n in zip(names, room, strict=True)
        ],
        "meta": {"names": names},
        **{"textposition": "inside", "insidetextanchor": "start", "textangle": 0},
        **{"constraintext": "none", "textfont": {"size": 11, "color": style.INK}},
        "marker": {
            "color": np.nan_to_num(loss / seconds).clip(0, 1).round(2).tolist(),
            **{"colorscale": style.LOSSES, "cmin": 0, "cmax": 1},
            "showscale": bool(np.isfinite(loss).any()),
            "colorbar": style.colour_bar("Share lost against ideal scaling", tickformat=".0%"),
            "line": {"color": "#fff", "width": 1},
        },
        **style.hover(_describe(bar.nodes, whole) for bar in bars),
    }
    height = max(depth, 10)  # so that the key has room
    return style.figure(
        [trace],
        60 + ROW * height,
        xaxis=style.time_axis("Seconds per rank", [whole], log=False)
        | {"range": [0, whole], "showgrid": False},
        yaxis={"visible": False, "fixedrange": True, "range": [height - 0.5, -0.5]},
        margin={"l": 8, "r": 84, "t": 8, "b": 52},
        barmode="overlay",
    )


def _bars(below: dict[int, list[Any]], *, joined: bool) -> Iterator[Bar]:
    waiting = [(-1, 0, 0.0)]
    while waiting:
        parent, depth, start = waiting.pop()
        for node in below[parent]:
            chain = [node]
            while joined and chain[-1].library and (callees := below[chain[-1].node]):
                if callees[0].seconds < PASSED_ON * node.seconds:
                    break
                chain.append(callees[0])
            yield Bar(depth, start, chain)
            waiting.append((chain[-1].node, depth + 1, start))
            start += node.seconds


def _describe(nodes: list[Any], whole: float) -> str:
    first = nodes[0]
    lines = [f"{node.name[:70]} ({node.library or 'region'})" for node in nodes]
    lines = lines if len(lines) <= 12 else [*lines[:5], f"and {len(lines) - 11} more", *lines[-6:]]
    lines.append(f"{duration(first.seconds)}, {percent(first.seconds / whole)} of all")
    if pd.notna(first.ideal):
        lines.append(f"ideal scaling gives {duration(first.ideal)}")
    return "\n".join(lines)
