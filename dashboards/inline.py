"""A Plotly figure that a notebook shows, whatever is installed beside its kernel."""

import json
from typing import Any

import plotly.graph_objects
from plotly.io import renderers

from perfkit.dashboards.markup import CONFIG
from perfkit.report.document import Chart
from perfkit.report.figures.style import standalone

_CONFIG = CONFIG | {
    "displayModeBar": "hover",
    "modeBarButtons": [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
    "responsive": True,
    "typesetMath": False,
    "toImageButtonOptions": {"format": "svg"},
}
_sent: dict[str | None, str | None] = {}
"""The cell whose output holds plotly.js, and which run of it that was."""


class InlineFigure(plotly.graph_objects.Figure):  # type: ignore[misc]
    """Plotly's `show` needs nbformat beside the kernel, and its extension in the Jupyter server.

    On a cluster's hub neither is a given, so this also sends Plotly's HTML, which needs neither.
    """

    def show(self, *arguments: Any, **options: Any) -> None:
        if arguments or options or renderers.default not in ("plotly_mimetype", "vscode"):
            super().show(*arguments, **{"config": _CONFIG} | options)
            return
        from IPython.display import display

        forms = {
            "application/vnd.plotly.v1+json": json.loads(self.to_json()) | {"config": _CONFIG},
            "text/html": self.to_html(_CONFIG, include_plotlyjs=_needs_script(), full_html=False),
        }
        display(forms, raw=True)  # type: ignore[no-untyped-call]

    def _ipython_display_(self) -> None:
        self.show()


def _needs_script() -> bool:
    """Once for each kernel, and again when running its cell anew has wiped it."""
    from IPython.core.getipython import get_ipython

    request = getattr(get_ipython(), "parent_header", {})
    cell, run = request.get("metadata", {}).get("cellId"), request.get("msg_id")
    if _sent and (cell is None or _sent.get(cell, run) == run):
        return False
    _sent[cell] = run
    return True


def titled_figure(chart: Chart) -> InlineFigure:
    layout = chart.figure["layout"] | standalone(chart) | {"template": "none"}
    return InlineFigure(chart.figure["data"], layout)
