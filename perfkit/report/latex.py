"""A table as LaTeX that needs no package and fits the page. Users' text stays text."""

import textwrap
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from perfkit.report.document import Column, Table

WIDTHS = {"": 32.5, r"\footnotesize": 38.5, r"\scriptsize": 42.0}
"""The ems across an 11 pt article, by size of type."""
EMS = {
    **dict.fromkeys(" .,:filj-", 0.33),
    **dict.fromkeys("rst", 0.4),
    **dict.fromkeys("mw%+<>&#@=", 0.84),
    **dict.fromkeys("MW", 1.03),
}
GAP = 0.6  # ems between columns
CELL, PAGE = 30, 36  # characters in a line of a cell, and lines in a `tabular`
SYMBOLS = {
    **{character: rf"\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # or `\\` takes them
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': "''"},
    **{"–": "--", "—": "---", "−": "$-$", "×": r"$\times$", "·": r"$\cdot$", "°": r"$^\circ$"},
    **{"≤": r"$\le$", "≥": r"$\ge$", "±": r"$\pm$", "ß": r"\ss{}", "ø": r"\o{}", "ο": "o"},
    **{"λ": r"$\lambda$", "Λ": r"$\Lambda$"},  # which Unicode spells otherwise
}
GREEK = "αβγδεζηθικμνξπρστυφχψωΓΔΘΞΠΣΥΦΨΩ"
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def to_latex(table: Table) -> str:
    """In the largest type that fits. Beyond that, more `tabular`s follow and repeat the scale."""
    columns = [column for column in table.columns if column.look != "series"]
    size = next((s for s, ems in WIDTHS.items() if _width(columns) <= ems), r"\footnotesize")
    named = len(columns) < len(table.columns)
    parts = [p for own in _across(columns, WIDTHS[size]) for p in _tabulars(table, own, named)]
    text = "\\par\\medskip\\noindent\n".join(parts)
    return f"{{{size}\\noindent\n{text}\\par}}\n" if size else text


def _across(columns: list[Column], ems: float) -> Iterator[list[Column]]:
    kept = columns[: 1 + (len(columns) > 1 and columns[1].look == "origin")]
    part = list(kept)
    for column in columns[len(kept) :]:
        if len(part) > len(kept) and _width([*part, column]) > ems:
            yield part
            part = list(kept)
        part.append(column)
    yield part


def _width(columns: list[Column]) -> float:
    """In ems of Computer Modern, rounded up, with a paragraph's indent."""

    def ems(line: str) -> float:
        return sum(EMS.get(c, 0.8 if c.isupper() else 0.53) for c in line)

    cells = ([column.heading, *column.cells] for column in columns)
    widths = (max((ems(line) for cell in own for line in _lines(cell)), default=0) for own in cells)
    return 1 + sum(width + GAP for width in widths)


def _lines(text: str) -> list[str]:
    return textwrap.wrap(_plain(text), CELL)


def _tabulars(table: Table, columns: list[Column], named: bool) -> Iterator[str]:
    def lines(cells: Iterable[str]) -> list[str]:
        rows = zip_longest(*map(_lines, cells), fillvalue="")
        return [" & ".join(map(_escaped, row)) + r" \\" for row in rows]

    body = []
    for at, row in enumerate(zip(*(column.cells for column in columns), strict=True)):
        if named and table.starts_series(at):
            body += [
                rf"\multicolumn{{{len(columns)}}}{{@{{}}l}}{{\textit{{{_escaped(line)}}}}} \\"
                for line in textwrap.wrap(_plain(table.series[at]), 45)
            ]
        body += lines(row)
    sides = rf"@{{\hspace{{{GAP}em}}}}".join("l" if column.text else "r" for column in columns)
    head = [rf"\begin{{tabular}}{{@{{}}{sides}@{{}}}}", r"\hline"]
    head += [*lines(column.heading for column in columns), r"\hline"]
    for first in range(0, len(body), PAGE):
        yield "\n".join([*head, *body[first : first + PAGE], r"\hline", r"\end{tabular}", ""])


def _plain(text: str) -> str:
    """With each character that LaTeX cannot set by itself as its code, as in <U+6F22>."""

    def known(character: str) -> bool:
        base, *accents = list(unicodedata.normalize("NFD", character))
        letter = base.isascii() and base.isprintable() and set(accents) <= set(ACCENTS)
        return letter or character in SYMBOLS or character in GREEK

    text = " ".join(
        unicodedata.normalize("NFKC", text.replace("²", "^2").replace("³", "^3")).split()
    )
    return "".join(c if known(c) else f"<U+{ord(c):04X}>" for c in text)


def _escaped(text: str) -> str:
    return "".join(map(_character, text))


def _character(character: str) -> str:
    if character in GREEK:
        name = unicodedata.name(character).split()[-1]
        return f"$\\{name.title() if character.isupper() else name.lower()}$"
    base, *accents = list(unicodedata.normalize("NFD", character))
    base = SYMBOLS.get(base, base)
    for accent in accents:
        base = f"\\{ACCENTS[accent]}{{{base}}}"
    return base
