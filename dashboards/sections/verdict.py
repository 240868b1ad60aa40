"""The verdict and the advice, a card for each series."""

from collections.abc import Iterator
from typing import Any

from perfkit.analysis.units import counting, number, percent
from perfkit.dashboards.findings import Findings
from perfkit.dashboards.markup import Content, Element, element


def verdict(findings: Findings) -> Iterator[Content]:
    cards = []
    for diagnosis in findings.diagnoses:
        rows = findings.series[diagnosis.series]
        point = rows[rows["ranks"] == diagnosis.ranks].iloc[0]
        headline, *details = diagnosis.verdict
        cards.append(
            element(
                "div.card.verdict",
                element("h4", diagnosis.series),
                _key_figures(point, findings.unit),
                element("p.headline", headline),
                (element("p", sentence) for sentence in details),
            )
        )
    if cards:
        yield element(f"div.cards.of-{min(2, len(cards))}", cards)


def _key_figures(point: Any, unit: str) -> Element:
    figures = {f"on {counting(point.ranks, unit)}, {point.origin}": f"{number(point.seconds)} s"}
    if point.ranks != point.baseline:
        figures["scaled speedup" if point.kind == "weak" else "speedup"] = (
            f"{number(point.speedup)}×"
        )
        figures["efficiency"] = percent(point.efficiency)
    return element(
        "div.key-figures",
        (element("div", element("b", v), element("small", k)) for k, v in figures.items()),
    )
