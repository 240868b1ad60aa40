"""The report: one HTML file that holds its data, its styles and Plotly."""

from collections.abc import Sequence
from importlib.resources import files

from jinja2 import Environment
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from perfkit.dashboards.figures.style import CONFIG
from perfkit.dashboards.findings import Findings
from perfkit.dashboards.markup import element, flatten, to_html
from perfkit.dashboards.sections.breakdown import breakdown
from perfkit.dashboards.sections.scaling import scaling_figures, scaling_table
from perfkit.dashboards.sections.verdict import verdict

SECTIONS = {
    "Verdict": verdict,
    "Table": scaling_table,
    "Scaling": scaling_figures,
    "Where the time goes": breakdown,
}


def asset(name: str) -> str:
    return (files("perfkit.dashboards") / "assets" / name).read_text(encoding="utf-8")


def render_report(studies: Sequence[Findings]) -> str:
    body = element(
        "main",
        (
            element("section", element("h2", title), content)
            for findings in studies
            for title, section in SECTIONS.items()
            if (content := flatten(section(findings)))
        ),
    )
    return (
        Environment(autoescape=True)
        .from_string(asset("report.html"))
        .render(
            title=", ".join(findings.source.name for findings in studies),
            body=Markup(to_html(body)),
            config=CONFIG,
            plotly=Markup(get_plotlyjs()),
            asset=lambda name: Markup(asset(name)),
        )
    )
