"""A Plotly figure that a notebook shows, whatever is installed beside its kernel."""

import json
from html import escape
from typing import Any

import plotly.graph_objects
from plotly.io import renderers

from perfkit.dashboards.figures.style import INK, label
from perfkit.dashboards.markup import CONFIG, Plot

_CONFIG = CONFIG | {
    "modeBarButtons": [["toImage"], *CONFIG["modeBarButtons"]],
    "toImageButtonOptions": {"format": "svg"},
}
_OFFLINE = """<script>if (!window.Plotly) document.body.innerText =
"plotly.js did not load. Go online, or install plotly where the Jupyter server runs."</script>"""


class Figure(plotly.graph_objects.Figure):  # type: ignore[misc]
    """Plotly's own needs nbformat beside the kernel, and its extension in the Jupyter server.

    On a cluster's hub neither is a given, so this also sends a page that draws it without them.
    """

    def show(self, *arguments: Any, **options: Any) -> None:
        if arguments or options or renderers.default not in ("plotly_mimetype", "vscode"):
            super().show(*arguments, **{"config": _CONFIG} | options)
            return
        from IPython.display import display

        page = escape(self.to_html(_CONFIG, include_plotlyjs="cdn") + _OFFLINE)
        size = f'width="100%" height="{(self.layout.height or 450) + 24}"'
        forms = {
            "application/vnd.plotly.v1+json": json.loads(self.to_json()) | {"config": _CONFIG},
            "text/html": f'<iframe srcdoc="{page}" {size} style="border:0"></iframe>',
        }
        display(forms, raw=True)  # type: ignore[no-untyped-call]

    def _ipython_display_(self) -> None:
        self.show()


def titled_figure(plot: Plot) -> Figure:
    layout = plot.figure["layout"]
    changes = {
        "template": "none",
        "title": {"text": label(plot.title), "x": 0.01, "y": 0.97, "font": {"color": INK}},
        "margin": layout["margin"] | {"t": layout["margin"]["t"] + 30},
        "height": layout["height"] + 30,
    }
    return Figure(plot.figure["data"], layout | changes)
