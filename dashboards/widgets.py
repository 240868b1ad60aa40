"""The pieces that sections are made of."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from urllib.parse import quote

import pandas as pd

from perfkit.dashboards.markup import Content, Element, Plot, element, flatten
from perfkit.store.export import to_csv, to_latex, to_markdown
from perfkit.units import percent


def chart(plot: Plot, caption: str = "", *, wide: bool = False) -> Element:
    saves = [
        element("button", kind.upper(), data_format=kind, data_name=file_name(plot.name))
        for kind in ("svg", "png")
    ]
    long_names = plot.figure["layout"]["margin"]["l"] > 150
    content = element("div.roomy", plot) if long_names else plot
    return card(plot.title, content, caption=caption, saves=saves, wide=wide)


def card(
    title: str, content: Content, *, caption: str = "", saves: Content = None, wide: bool = False
) -> Element:
    heading = element("header", element("h4", title), element("span.saves", saves))
    below = element("figcaption", caption) if caption else None
    return element("figure.card.wide" if wide else "figure.card", heading, content, below)


def group(
    title: str, content: Content, *, columns: int = 2, aside: str = "", notes: Iterable[str] = ()
) -> Element | None:
    """Cards under a subheading, or nothing where there are no cards."""
    if not (cards := flatten(content)):
        return None
    heading = element("h3", title, element("small", aside) if aside else None) if title else None
    below = (element("p.note", note) for note in notes)
    return element("div.group", heading, element(f"div.cards.of-{columns}", cards), below)


def table(columns: Mapping[str, Sequence[Content]], *, text: Collection[str] = ()) -> Element:
    """Columns under their headings. Those named in `text` hold words, and the rest numbers."""
    kinds = [".text" if heading in text else "" for heading in columns]
    head = [element(f"th{k}", heading) for k, heading in zip(kinds, columns, strict=True)]
    rows = [
        element("tr", (element(f"td{k}", cell) for k, cell in zip(kinds, row, strict=True)))
        for row in zip(*columns.values(), strict=True)
    ]
    parts = element("thead", element("tr", head)), element("tbody", rows)
    return element("div.scrolls", element("table", parts))


def key_figures(figures: Mapping[str, str]) -> Element:
    """Each value in large type, over its name."""
    pairs = ([element("b", value), element("small", name)] for name, value in figures.items())
    return element("div.key-figures", (element("div", pair) for pair in pairs))


def facts(pairs: Mapping[str, str]) -> Element:
    return element("dl", ((element("dt", k), element("dd", v)) for k, v in pairs.items()))


def file_name(text: str) -> str:
    return re.sub(r"\W+", "-", text).strip("-")[:80]


def download(title: str, name: str, text: str) -> Element:
    address = f"data:text/plain;charset=utf-8,{quote(text)}"
    return element("a", title, href=address, download=name)


def exports(name: str, exact: pd.DataFrame, spelt: pd.DataFrame) -> list[Element]:
    """CSV has every digit, for a spreadsheet; the others are rounded, for a document."""
    return [
        download("CSV", f"{name}.csv", to_csv(exact)),
        download("Markdown", f"{name}.md", to_markdown(spelt)),
        download("LaTeX", f"{name}.tex", to_latex(spelt)),
    ]


def meter(fraction: float) -> Element:
    """An efficiency in digits, and as a bar that turns orange under 70%."""
    bar = element("i.low" if fraction < 0.695 else "i", style=f"width:{min(fraction, 1):.0%}")
    return element("span.meter", percent(fraction), element("span", bar))


def caution(text: str) -> Element:
    return element("p.caution", text)


def origin_tag(origin: str) -> Element:
    return element(f"span.origin.{origin}", origin)
