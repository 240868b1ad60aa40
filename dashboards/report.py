"""The report: one HTML file that holds its data, its styles and Plotly."""

from collections.abc import Sequence
from importlib.resources import files

from jinja2 import Environment
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from perfkit.dashboards.findings import Findings
from perfkit.dashboards.markup import Content, Element, element, to_html
from perfkit.dashboards.outline import SECTIONS, framed, masthead
from perfkit.dashboards.sections.comparison import comparison
from perfkit.dashboards.sections.record import byline
from perfkit.dashboards.view import View


def asset(name: str) -> str:
    return (files("perfkit.dashboards") / "assets" / name).read_text(encoding="utf-8")


def render_report(studies: Sequence[Findings], view: View) -> bytes:
    parts = [_account(studies, index, view) for index in range(len(studies))]
    page = Environment(autoescape=True).from_string(asset("report.html"))
    text = page.render(
        title=", ".join(findings.source.name for findings in studies),
        body=Markup(to_html(element("div", parts))),
        plotly=Markup(get_plotlyjs()),
        asset=lambda name: Markup(asset(name)),
    )
    return text.encode(errors="replace")


def _account(studies: Sequence[Findings], index: int, view: View) -> Element:
    first, findings = studies[0], studies[index]
    contents = [(name, s.title, s.content(findings, view)) for name, s in SECTIONS.items()]
    if index:
        compared = ("comparison", f"Against {first.source.name}", comparison(first, findings))
        contents.insert(list(SECTIONS).index("provenance"), compared)
    links, sections = [], []
    for name, title, content in contents:
        anchor = f"{name}-{index + 1}" if index else name
        controls = _axes_choice(anchor) if name == "scaling" else None
        if section := framed(anchor, title, content, controls):
            sections.append(section)
            links.append(element("a", title, href=f"#{anchor}"))
    others: list[list[Content]] = [
        [" · ", element("a", study.source.name, href=f"#study-{n + 1}")]
        for n, study in enumerate(studies)
        if len(studies) > 1
    ]
    return element(
        "article",
        masthead(["perfkit scaling report", others], findings.source.name, byline(findings)),
        element("nav", element("div", links)),
        element("main", sections),
        id=f"study-{index + 1}",
    )


def _axes_choice(name: str) -> Element:
    radio = {"type": "radio", "name": name, "autocomplete": "off"}
    return element(
        "span.segments",
        element("label", element("input", value="log", checked="", **radio), "Log axes"),
        element("label", element("input", value="linear", **radio), "Linear"),
    )
