"""The report's figures as Plotly objects, which a notebook shows inline."""

from collections.abc import Iterable
from typing import Any

from perfkit.dashboards.figures.style import INK, label
from perfkit.dashboards.findings import Findings
from perfkit.dashboards.markup import plots_in
from perfkit.dashboards.outline import SECTIONS
from perfkit.dashboards.view import View
from perfkit.errors import unknown
from perfkit.study import Study


def plots(
    study: Study, *, predict: Iterable[int] = (), baseline: int | None = None, series: str = ""
) -> dict[str, Any]:
    """Each figure of a study's report, by name, as a `plotly.graph_objects.Figure`."""
    from plotly.graph_objects import Figure

    findings = Findings(study, baseline)
    if series and series not in findings.series:
        raise unknown("series", series, findings.series)
    view = View(series=series, predict=",".join(map(str, predict)))
    figures = {}
    for plot in plots_in(section.content(findings, view) for section in SECTIONS.values()):
        layout = plot.figure["layout"]
        title = {"text": label(plot.title), "x": 0.01, "y": 0.97, "font": {"color": INK}}
        room = {"margin_t": layout["margin"]["t"] + 30, "height": layout["height"] + 30}
        figure = Figure(plot.figure["data"], {**layout, "template": "none"})
        figures[plot.name] = figure.update_layout(title=title, **room)
    return figures
