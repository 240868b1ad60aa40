"""The report's figures as Plotly objects, which a notebook shows inline."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from perfkit.analysis.prediction.forecast import rank_counts
from perfkit.dashboards.findings import Findings
from perfkit.dashboards.markup import Plot, plots_in
from perfkit.dashboards.outline import SECTIONS
from perfkit.dashboards.view import View
from perfkit.errors import unknown
from perfkit.study import Study


class Figures(Mapping[str, Any]):
    """By name, or by as many of its first words as tell it apart. Each is built on first use."""

    def __init__(self, drawn: Iterable[Plot]) -> None:
        self._plots: dict[str, Plot] = {}
        self._built: dict[str, Any] = {}
        for plot in drawn:
            name = plot.name
            while name in self._plots:  # a workload may call its own curve "time"
                name += "′"
            self._plots[name] = plot

    def __getitem__(self, name: str) -> Any:
        from perfkit.dashboards.inline import titled_figure  # Plotly's classes are slow to import

        if name not in self._plots:
            longer = [whole for whole in self._plots if whole.startswith(f"{name}-")]
            if len(longer) != 1:
                raise KeyError(str(unknown("figure", str(name), longer or self._plots)))
            name = longer[0]
        if name not in self._built:
            self._built[name] = titled_figure(self._plots[name])
        return self._built[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._plots)

    def __len__(self) -> int:
        return len(self._plots)

    def __repr__(self) -> str:
        lines = (f"[{name!r}]: {plot.title}" for name, plot in self._plots.items())
        return "\n".join(lines) or "No figure: it takes two rank counts, or regions."


def plots(
    study: Study,
    *,
    predict: int | Iterable[int] = (),
    baseline: int | None = None,
    series: str = "",
) -> Figures:
    """Each figure of a study's report, as a `plotly.graph_objects.Figure`."""
    findings = Findings(study, baseline)
    if series and series not in findings.series:
        raise unknown("series", series, findings.series)
    view = View(series=series, predict=",".join(map(str, rank_counts(predict))))
    illustrated = (section for section in SECTIONS.values() if section.has_figures)
    return Figures(plots_in(section.content(findings, view) for section in illustrated))
