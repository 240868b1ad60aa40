"""A Plotly figure that a notebook shows, whatever is installed beside its kernel."""

import json
from typing import Any
from uuid import uuid4

import plotly.graph_objects
from plotly.io import renderers
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from perfkit.dashboards.figures.style import INK, label
from perfkit.dashboards.markup import CONFIG, Plot

_CONFIG = CONFIG | {
    "modeBarButtons": [["toImage"], *CONFIG["modeBarButtons"]],
    "typesetMath": False,
    "toImageButtonOptions": {"format": "svg"},
}
_DRAWING = """<div id="{id}" class="tex2jax_ignore mathjax_ignore" style="height:{height}px">
plotly.js has not loaded. Trust the notebook, or restart the kernel and run it again.</div>
<script>(function draw() {{
  const place = document.getElementById("{id}");
  if (!place || !window.Plotly) return setTimeout(draw, 200);
  place.textContent = "";
  Plotly.newPlot(place, {figure});
}})()</script>"""
_sent: dict[str | None, str | None] = {}
"""The cell whose output holds plotly.js, and which run of it that was."""


class Figure(plotly.graph_objects.Figure):  # type: ignore[misc]
    """Plotly's own needs nbformat beside the kernel, and its extension in the Jupyter server.

    On a cluster's hub neither is a given, so this also sends HTML that draws it without them.
    """

    def show(self, *arguments: Any, **options: Any) -> None:
        if arguments or options or renderers.default not in ("plotly_mimetype", "vscode"):
            super().show(*arguments, **{"config": _CONFIG} | options)
            return
        from IPython.display import display

        figure = json.loads(self.to_json()) | {"config": _CONFIG}
        drawing = _DRAWING.format(
            id=uuid4(), height=self.layout.height or 450, figure=to_json_plotly(figure)
        )
        forms = {"application/vnd.plotly.v1+json": figure, "text/html": _script() + drawing}
        display(forms, raw=True)  # type: ignore[no-untyped-call]

    def _ipython_display_(self) -> None:
        self.show()


def _script() -> str:
    """plotly.js, once for each kernel, and again when running its cell anew has wiped it."""
    from IPython.core.getipython import get_ipython

    request = getattr(get_ipython(), "parent_header", {})
    cell, run = request.get("metadata", {}).get("cellId"), request.get("msg_id")
    if _sent and (cell is None or _sent.get(cell, run) == run):
        return ""
    _sent[cell] = run
    return f"<script>{get_plotlyjs()}</script>"


def titled_figure(plot: Plot) -> Figure:
    layout = plot.figure["layout"]
    changes = {
        "template": "none",
        "title": {"text": label(plot.title), "x": 0.01, "y": 0.97, "font": {"color": INK}},
        "margin": layout["margin"] | {"t": layout["margin"]["t"] + 30},
        "height": layout["height"] + 30,
    }
    return Figure(plot.figure["data"], layout | changes)
