"""The verdict and the advice, a card for each series."""

from collections.abc import Iterator
from typing import Any

from perfkit.analysis.throughput.instances import Trial
from perfkit.dashboards.findings import MOST_SERIES, Findings
from perfkit.dashboards.markup import Content, Element, element
from perfkit.dashboards.view import View
from perfkit.dashboards.widgets import caution, group, key_figures
from perfkit.units import cost_unit, number, percent, plural


def verdict(findings: Findings, view: View) -> Iterator[Content]:
    statuses = findings.study.runs["status"]
    if failed := int((statuses == "failed").sum()):
        yield caution(f"{plural(failed, 'runs')} failed, and no figure counts a failed run.")
    shown = findings.shown(view)
    if not shown:
        yield caution("No run has finished yet.")
    elif len(findings.series) > MOST_SERIES and len(shown) > 1:
        yield caution(
            f"This page shows the first {MOST_SERIES} of {len(findings.series):,} series, and the "
            "table's CSV holds them all. Choose others with --where, or in the dashboard."
        )
    together = [findings.trials[series] for series in shown if series in findings.trials]
    if together:  # a trial's card speaks of the instance that ran alone, too
        shown = [series for series in shown if len(findings.points_of(series)) > 1]
    yield group("", [map(_trial_card, together), (_card(findings, s, view) for s in shown)])
    if findings.source.notes and not _is_score(findings):
        yield element("p.note", " ".join(findings.source.notes))
    if doubted := findings.doubts:
        more = " Failures and warnings has the rest." if len(doubted) > 1 else ""
        yield caution(doubted[0] + more)


def _card(findings: Findings, series: str, view: View) -> Element:
    diagnosis, points = findings.details(series).diagnoses[series], findings.points_of(series)
    point = points[points["ranks"] == diagnosis.ranks].iloc[0]
    headline, *details = diagnosis.verdict
    kind = f"{point.kind} scaling" if point.kind not in series and len(points) > 1 else None
    return element(
        "div.card.verdict",
        element("h4", series, element("small", kind)),
        _key_figures(point, findings.unit),
        element("p.headline", headline),
        (element("p", sentence) for sentence in details),
        element("div.advice", _outlook(findings, series, view)),
    )


def _trial_card(trial: Trial) -> Element:
    headline, *details = trial.sentences()
    figures = {"per minute": trial.models_per_minute, "slowdown": trial.slowdown}
    return element(
        "div.card.verdict",
        element("h4", trial.series),
        key_figures({name: number(value) for name, value in figures.items()}),
        element("p.headline", headline),
        (element("p", sentence) for sentence in details),
    )


def _outlook(findings: Findings, series: str, view: View) -> Iterator[Content]:
    """What the model says of more ranks, or why there is no model."""
    point: Any
    for point in findings.predictions(series, view.counts).itertuples() if view.predict else ():
        sentence = (
            f"Predicted on {plural(point.ranks, findings.unit)}: {number(point.seconds)} s "
            f"({number(point.low)} to {number(point.high)}), at {percent(point.efficiency)} "
            f"efficiency, for {number(point.core_hours)} {cost_unit(findings.unit)}."
        )
        yield element("p.prediction", sentence)
    if _is_score(findings):
        yield element("p", " ".join(findings.source.notes))
        return
    fit = findings.details(series).fit
    advice = [part.sentence for part in fit.advice(series, ranks=view.counts)]
    yield element("p", " ".join(advice) or fit.sentences[series])


def _is_score(findings: Findings) -> bool:
    """MLPerf logs of trainings side by side have a score in their notes, and no scaling."""
    return "instances" in findings.source.tables


def _key_figures(point: Any, unit: str) -> Element:
    figures = {f"on {plural(point.ranks, unit)}, {point.origin}": f"{number(point.seconds)} s"}
    if point.ranks != point.baseline:
        figures["scaled speedup" if point.kind == "weak" else "speedup"] = (
            f"{number(point.speedup)}×"
        )
        figures["efficiency"] = percent(point.efficiency)
    return key_figures(figures)
