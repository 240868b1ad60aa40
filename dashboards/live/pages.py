"""The dashboard's pages: the list of studies, and a study's sections in tabs."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice

from perfkit.analysis.scaling.points import counted
from perfkit.dashboards.findings import Findings
from perfkit.dashboards.live.library import MOST_SOURCES, Library
from perfkit.dashboards.markup import Content, Element, Node, element, flatten
from perfkit.dashboards.outline import SECTIONS, framed, masthead
from perfkit.dashboards.sections.comparison import comparison
from perfkit.dashboards.sections.record import byline
from perfkit.dashboards.view import View
from perfkit.dashboards.widgets import caution
from perfkit.errors import PerfkitError
from perfkit.units import plural

TABS = {
    "": ("Overview", ["verdict", "throughput", "table", "scaling"]),
    "breakdown": ("Breakdown", ["breakdown", "efficiencies"]),
    "point": ("Ranks and regions", ["point"]),
    "results": ("Results", ["results"]),
    "compare": ("Compare", []),
    "runs": ("Provenance and failures", ["provenance", "failures"]),
}
LIST = "studies"
"""The tab that lists the folder."""
MOST_CHOICES = 200
START = "perfkit sweep --ranks 1,2,4 --out {} -- python solver.py"


@dataclass(frozen=True)
class Page:
    masthead: Element
    tabs: list[Element]
    content: list[Node]


def page(library: Library, view: View) -> Page:
    with library.lock:
        return _page(library, view)


def _page(library: Library, view: View) -> Page:
    if not view.study:
        heading = masthead("perfkit dashboard", "Studies", str(library.root))
        return Page(heading, [], flatten(_listing(library)))
    view = view if view.tab in TABS else replace(view, tab="")
    back = element("a", "← All studies", href=View(tab=LIST).link())
    title = library.root.name if view.study == "." else view.study
    about = _guarded(lambda: byline(library.open(view.study)))
    if not isinstance(about[0], str):
        return Page(masthead(back, title, ""), [], [element("section", about)])
    tabs = [
        element("a.current" if tab == view.tab else "a", name, href=view.link(tab=tab))
        for tab, (name, _) in TABS.items()
    ]
    tabs.append(element("a.report-link", "Download report", href=f"report{view.link()}"))
    content = _guarded(partial(_tab, library, view))
    return Page(masthead(back, title, about[0]), tabs, content)


def _tab(library: Library, view: View) -> Iterator[Content]:
    findings = library.open(view.study)
    if refusal := _guarded(lambda: [None for _ in view.counts]):
        view = replace(view, predict="")
    if view.tab == "compare":
        yield _compared(library, view)
        return
    yield element("div.choices", _choices(findings, view), refusal, id="choices")
    if view.tab == "point" and len(examined := findings.examined(view)) > 1:
        view = replace(view, point=examined[0].name)
    drawn = replace(view, axes="", point=view.point if view.tab == "point" else "")
    scales = {"Log axes": view.link(axes=""), "Linear": view.link(axes="linear")}
    sections = [
        framed(
            name,
            SECTIONS[name].title,
            _guarded(partial(_section, findings, name, drawn)),
            _segments(scales, view.link()) if name == "scaling" else None,
        )
        for name in TABS[view.tab][1]
    ]
    yield flatten(sections) or element("p.empty", "This study holds nothing of this kind yet.")


def _compared(library: Library, view: View) -> Iterator[Content]:
    others = {name: view.link(against=name) for name in library.names() if name != view.study}
    yield element("div.choices", _segments(others, view.link(), fewest=1), id="choices")
    if not view.against:
        hint = "Choose the earlier study above." if others else "The folder has no other study."
        yield element("p.empty", hint)
        return
    content = _guarded(lambda: comparison(library.open(view.against), library.open(view.study)))
    yield framed("comparison", f"Against {view.against}", content)


@lru_cache(maxsize=64)
def _section(findings: Findings, name: str, view: View) -> list[Node]:
    return flatten(SECTIONS[name].content(findings, view))


def _choices(findings: Findings, view: View) -> Iterator[Content]:
    """Links to the other series, or to the other points."""
    if view.tab == "point" and (examined := findings.examined(view)):
        point = examined[0]
        largest = findings.points.groupby("series")["name"].last()
        series = {name: view.link(point=largest[name]) for name in _near(findings, point.series)}
        yield _segments(series, series[point.series])
        points = findings.points_of(point.series)[["ranks", "origin", "name"]].to_numpy()
        links = {
            f"{ranks:,}" + ("" if origin == "measured" else f" {origin}"): view.link(point=name)
            for ranks, origin, name in points
        }
        yield _segments(links, view.link(point=point.name), findings.unit)
    elif view.tab != "runs" and len(findings.series) > 1:
        series = {name: view.link(series=name) for name in _near(findings, view.series)}
        yield _segments({"All series": view.link(series=""), **series}, view.link())


def _near(findings: Findings, series: str) -> list[str]:
    """The series around this one. Choosing the first or the last brings up more."""
    first = max(0, findings.series.get(series, 0) - MOST_CHOICES // 2)
    first = max(0, min(first, len(findings.series) - MOST_CHOICES))
    return list(islice(findings.series, first, first + MOST_CHOICES))


def _segments(links: Mapping[str, str], current: str, unit: str = "", fewest: int = 2) -> Content:
    if len(links) < fewest:
        return None
    options = (
        element("a.current" if to == current else "a", n, href=to) for n, to in links.items()
    )
    return element("span.segments", options, element("small", unit) if unit else None)


def _listing(library: Library) -> Iterator[Content]:
    names = library.names()
    if not names:
        yield element(
            "section.start",
            element("h2", "No studies here yet"),
            element("p", "Start a sweep, and its runs will appear here as they finish:"),
            element("pre.command", START.format(library.root / "first")),
            element("p", "Or copy a table of timings into the folder, such as this CSV file:"),
            element("pre", "ranks,seconds\n1,40.2\n2,21.0\n4,11.3"),
        )
        return
    entries = (
        element(
            "a.card.entry",
            element("h4", library.root.name if name == "." else name),
            _guarded(partial(_summary, library, name)),
            href=View(study=name).link(),
        )
        for name in names
    )
    full = caution(f"Only the first {MOST_SOURCES} are listed. Start the dashboard on a subfolder.")
    yield element("section", element("div.entries", entries), [full] * (len(names) == MOST_SOURCES))


def _summary(library: Library, name: str) -> Iterator[Content]:
    findings = library.open(name)
    runs = counted(findings.study.runs)
    if findings.trials:
        yield element("p", f"Throughput: {list(findings.trials)[-1]}")
    elif len(runs):
        largest = plural(runs["ranks"].max(), findings.unit)
        kinds = " and ".join(runs["kind"].unique()).capitalize()
        yield element("p", f"{kinds} scaling, {runs['series'].nunique():,} series, up to {largest}")
    yield element("p.note", byline(findings))


def _guarded(content: Callable[[], Content]) -> list[Node]:
    """The content, or the error in its place: one damaged study must not stop the others."""
    try:
        return flatten(content())
    except (PerfkitError, OSError) as error:
        return [caution(str(error))]
    except Exception as error:
        logging.getLogger(__name__).exception("Could not show part of a page")
        return [caution(f"This could not be shown: {error!r}. The terminal has the traceback.")]
