"""The dashboard's pages: the list of studies, and a study's sections in tabs."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from perfkit.dashboards.blocks import framed, masthead, rendered
from perfkit.dashboards.live.address import Address
from perfkit.dashboards.markup import Element, Markup, Node, element, flatten
from perfkit.errors import PerfkitError
from perfkit.report.comparison import comparison_section
from perfkit.report.outline import SECTIONS
from perfkit.report.sections.record import byline, extent
from perfkit.report.view import View, named, read_counts
from perfkit.study import Study
from perfkit.study_index import MOST_SOURCES, StudyIndex

TABS = {
    "": (
        "Overview",
        ["layouts", "verdict", "warnings", "throughput", "table", "scaling", "metrics"],
    ),
    "breakdown": ("Breakdown", ["breakdown", "efficiencies"]),
    "point": ("Ranks and regions", ["point", "regions", "lines"]),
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


def page(index: StudyIndex, address: Address) -> Page:
    with index.lock:
        return _page(index, address)


def _page(index: StudyIndex, address: Address) -> Page:
    if not address.study:
        heading = masthead("perfkit dashboard", "Studies", str(index.root))
        return Page(heading, [], flatten(_listing(index)))
    address = address if address.tab in TABS else replace(address, tab="")
    back = element("a", "← All studies", href=Address(tab=LIST).link())
    title = index.root.name if address.study == "." else address.study
    about = _guarded(lambda: byline(index.open(address.study)))
    if not isinstance(about[0], str):
        return Page(masthead(back, title, ""), [], [element("section", about)])
    tabs = [
        element("a.current" if tab == address.tab else "a", name, href=address.link(tab=tab))
        for tab, (name, _) in TABS.items()
    ]
    tabs.append(element("a.report-link", "Download report", href=f"report{address.link()}"))
    content = _guarded(partial(_tab, index, address))
    return Page(masthead(back, title, about[0]), tabs, content)


def _tab(index: StudyIndex, address: Address) -> Iterator[Markup]:
    study = index.open(address.study)
    if refusal := _guarded(lambda: [None for _ in read_counts(address.predict)]):
        address = replace(address, predict="")
    if address.tab == "compare":
        yield _compared(index, address)
        return
    yield element("div.choices", _choices(study, address), refusal, id="choices")
    if address.tab == "point" and len(examined := address.view().examined(study)) > 1:
        address = replace(address, point=examined[0].name)
    view = replace(address, point=address.point if address.tab == "point" else "").view()
    scales = {"Log axes": address.link(axes=""), "Linear": address.link(axes="linear")}
    sections = [
        framed(
            name,
            SECTIONS[name].title,
            _guarded(partial(_section, study, name, view)),
            _segments(scales, address.link()) if name == "scaling" else None,
        )
        for name in TABS[address.tab][1]
    ]
    yield flatten(sections) or element("p.empty", "This study holds nothing of this kind yet.")


def _compared(index: StudyIndex, address: Address) -> Iterator[Markup]:
    others = {name: address.link(against=name) for name in index.names() if name != address.study}
    yield element("div.choices", _segments(others, address.link(), fewest=1), id="choices")
    if not address.against:
        hint = "Choose the earlier study above." if others else "The folder has no other study."
        yield element("p.empty", hint)
        return
    before, after = index.open(address.against), index.open(address.study)
    content = _guarded(
        lambda: rendered(
            comparison_section(before, after, after.compare(before), charts=True).content()
        )
    )
    yield framed("comparison", f"Against {address.against}", content)


@lru_cache(maxsize=64)
def _section(study: Study, name: str, view: View) -> list[Node]:
    return flatten(rendered(SECTIONS[name].content(study, view)))


def _choices(study: Study, address: Address) -> Iterator[Markup]:
    """Links to the other series, or to the other points."""
    if address.tab == "point" and (examined := address.view().examined(study)):
        point = examined[0]
        points = named(study.points())
        largest = points.groupby("series")["name"].last()
        series = {name: address.link(point=largest[name]) for name in _near(study, point.series)}
        yield _segments(series, series[point.series])
        own = points.loc[points["series"] == point.series, ["ranks", "origin", "name"]]
        links = {
            f"{ranks:,}" + ("" if origin == "measured" else f" {origin}"): address.link(point=name)
            for ranks, origin, name in own.to_numpy()
        }
        yield _segments(links, address.link(point=point.name), study.unit)
    elif address.tab != "runs" and len(study.series) > 1:
        series = {name: address.link(series=name) for name in _near(study, address.series)}
        yield _segments({"All series": address.link(series=""), **series}, address.link())


def _near(study: Study, series: str) -> list[str]:
    """The series around this one. Choosing the first or the last brings up more."""
    first = max(
        0, (study.series.index(series) if series in study.series else 0) - MOST_CHOICES // 2
    )
    first = max(0, min(first, len(study.series) - MOST_CHOICES))
    return study.series[first : first + MOST_CHOICES]


def _segments(links: Mapping[str, str], current: str, unit: str = "", fewest: int = 2) -> Markup:
    if len(links) < fewest:
        return None
    options = (
        element("a.current" if to == current else "a", n, href=to) for n, to in links.items()
    )
    return element("span.segments", options, element("small", unit) if unit else None)


def _listing(index: StudyIndex) -> Iterator[Markup]:
    names = index.names()
    if not names:
        yield element(
            "section.start",
            element("h2", "No studies here yet"),
            element("p", "Start a sweep, and its runs will appear here as they finish:"),
            element("pre.command", START.format(index.root / "first")),
            element("p", "Or copy a table of timings into the folder, such as this CSV file:"),
            element("pre", "ranks,seconds\n1,40.2\n2,21.0\n4,11.3"),
        )
        return
    entries = (
        element(
            "a.card.entry",
            element("h4", index.root.name if name == "." else name),
            _guarded(partial(_summary, index, name)),
            href=Address(study=name).link(),
        )
        for name in names
    )
    full = _caution(
        f"Only the first {MOST_SOURCES} are listed. Start the dashboard on a subfolder."
    )
    yield element("section", element("div.entries", entries), [full] * (len(names) == MOST_SOURCES))


def _summary(index: StudyIndex, name: str) -> Iterator[Markup]:
    study = index.open(name)
    yield [element("p", extent(study)), element("p.note", byline(study))]


def _caution(text: str) -> Element:
    return element("p.caution", text)


def _guarded(content: Callable[[], Markup]) -> list[Node]:
    """The content, or the error in its place: one damaged study must not stop the others."""
    try:
        return flatten(content())
    except (PerfkitError, OSError) as error:
        return [_caution(str(error))]
    except Exception as error:
        logging.getLogger(__name__).exception("Could not show part of a page")
        return [_caution(f"This could not be shown: {error!r}. The terminal has the traceback.")]
