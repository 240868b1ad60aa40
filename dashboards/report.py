"""The report: one HTML file that holds its data, its styles and Plotly."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files
from string import Template

from plotly.offline import get_plotlyjs

from perfkit.dashboards.blocks import framed, masthead, rendered
from perfkit.dashboards.markup import Element, Markup, element, to_html
from perfkit.errors import PerfkitError
from perfkit.report.comparison import comparison_section
from perfkit.report.document import Section, Text
from perfkit.report.outline import study_document
from perfkit.report.sections.record import byline
from perfkit.report.view import View
from perfkit.study import Study


def render_report(studies: Sequence[Study], view: View) -> bytes:
    """Each later study is compared with the first."""
    parts = [_article(studies, index, view) for index in range(len(studies))]
    page = Template(_asset("report.html")).substitute(
        title=escape(", ".join(study.name for study in studies)),
        body=to_html(element("div", parts)),
        style=_asset("page.css"),
        plotly=get_plotlyjs(),
        script=_asset("plots.js"),
    )
    return page.encode(errors="replace")


def _asset(name: str) -> str:
    return (files("perfkit.dashboards") / "assets" / name).read_text(encoding="utf-8")


def _article(studies: Sequence[Study], index: int, view: View) -> Element:
    study, links, sections = studies[index], [], []
    for part in [*([_compared(studies[0], study)] if index else []), *study_document(study, view)]:
        anchor = f"{part.name}-{index + 1}" if index else part.name
        controls = _axes_choice(anchor) if part.name == "scaling" else None
        if section := framed(anchor, part.title, rendered(part.content()), controls):
            sections.append(section)
            links.append(element("a", part.title, href=f"#{anchor}"))
    others: list[list[Markup]] = [
        [" · ", element("a", other.name, href=f"#study-{n + 1}")]
        for n, other in enumerate(studies)
        if len(studies) > 1
    ]
    return element(
        "article",
        masthead(["perfkit scaling report", others], study.name, byline(study)),
        element("nav", element("div", links)),
        element("main", sections),
        id=f"study-{index + 1}",
    )


def _compared(before: Study, after: Study) -> Section:
    """Studies that cannot be compared still get their own accounts."""
    try:
        return comparison_section(before, after, after.compare(before), charts=True)
    except PerfkitError as error:
        refusal = Text(str(error), "warning")
        return Section("comparison", f"Against {before.name}", lambda: refusal)


def _axes_choice(name: str) -> Element:
    radio = {"type": "radio", "name": name, "autocomplete": "off"}
    return element(
        "span.segments",
        element("label", element("input", value="log", checked="", **radio), "Log axes"),
        element("label", element("input", value="linear", **radio), "Linear"),
    )
