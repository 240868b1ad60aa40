"""The sections of a study's account, in the order in which they are read."""

from collections.abc import Callable
from dataclasses import dataclass

from perfkit.dashboards.findings import Findings
from perfkit.dashboards.markup import Content, Element, element, flatten
from perfkit.dashboards.sections.breakdown import breakdown
from perfkit.dashboards.sections.efficiency import efficiencies
from perfkit.dashboards.sections.point import ranks_and_regions
from perfkit.dashboards.sections.record import failures, provenance
from perfkit.dashboards.sections.results import results
from perfkit.dashboards.sections.scaling import scaling
from perfkit.dashboards.sections.table import points_table
from perfkit.dashboards.sections.throughput import instances
from perfkit.dashboards.sections.verdict import verdict
from perfkit.dashboards.view import View


@dataclass(frozen=True)
class Section:
    title: str
    content: Callable[[Findings, View], Content]
    has_figures: bool = False


SECTIONS = {
    "verdict": Section("Verdict", verdict),
    "throughput": Section("Throughput", instances, has_figures=True),
    "table": Section("Time and cost", points_table),
    "scaling": Section("Scaling", scaling, has_figures=True),
    "breakdown": Section("Where the time goes", breakdown, has_figures=True),
    "efficiencies": Section("POP efficiencies", efficiencies),
    "point": Section("Ranks and regions", ranks_and_regions, has_figures=True),
    "results": Section("Results", results, has_figures=True),
    "provenance": Section("Provenance", provenance),
    "failures": Section("Failures and warnings", failures),
}


def framed(name: str, title: str, content: Content, controls: Content = None) -> Element | None:
    """A section under its heading, or nothing if it has no content."""
    if not (nodes := flatten(content)):
        return None
    return element("section", element("header", element("h2", title), controls), nodes, id=name)


def masthead(eyebrow: Content, title: str, byline: str) -> Element:
    lines = element("p.eyebrow", eyebrow), element("h1", title), element("p", byline)
    return element("header.masthead", lines)
