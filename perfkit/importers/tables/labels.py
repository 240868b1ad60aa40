"""Labels: titles, file names and the text in cells."""

import re
from collections.abc import Sequence
from unicodedata import normalize

import pandas as pd

from perfkit.importers.tables import headings

_TOKEN = re.compile(r"[^\W\d_]+|\d{1,9}")
_SENTENCE = re.compile(
    r"\.\W*$|^\s*(?:[-*+]|\d+\.)\s|\b(?:is|are|was|were|we|not|no|see|unlike|than)\b", re.IGNORECASE
)
_DATE = re.compile(r"20\d\d-?[01]\d-?[0-3]\d(?:[-_T ]?\d\d(?:[-:.]?\d\d){1,2})?(?!\d)")
_PLURAL = re.compile(
    r"(?i)(?<=\d )(rank|node|core|proc|thread|gpu|task|worker|process(?:or)?)e?s\b"
)
_REPEAT_WORDS = headings.vocabulary("r no run rep repeat trial try attempt job slurm seed")


def is_title(line: str) -> bool:
    """Whether a line of text is a heading, and not a sentence or an item of a list."""
    return len(line.split()) <= 10 and not _SENTENCE.search(line)


def counts_in(label: str) -> dict[str, int]:
    """The counts that a label spells out, as in `np4`, `2nodes_8threads` or `Threads = 2`."""
    tokens = list(_TOKEN.finditer(label[:300]))
    counts: dict[str, int] = {}
    for at, word in enumerate(tokens):
        if not (unit := headings.scale_unit(word[0].lower())):
            continue
        beside = {}  # each number next to the word, and the text between them
        if at and tokens[at - 1][0].isdecimal() and len(word[0]) > 1:
            beside[tokens[at - 1]] = label[tokens[at - 1].end() : word.start()]
        leads = headings.scale_unit(word[0].lower(), True) or word[0].lower() in ("mpi", "omp")
        if at + 1 < len(tokens) and tokens[at + 1][0].isdecimal() and leads:
            beside[tokens[at + 1]] = label[word.end() : tokens[at + 1].start()]
        bound = [number for number, gap in beside.items() if not gap or gap.strip() in ("=", ":")]
        near = bound or [number for number, gap in beside.items() if gap in (" ", "_", "-", ".")]
        if len(near) == 1 and int(near[0][0]):
            counts.setdefault(unit, int(near[0][0]))
    return counts


def heads_blocks(column: "pd.Series[str]") -> bool:
    """Whether each value is written once, atop its rows, as merged cells are saved."""
    written = column != ""
    if written.all() or not written.iloc[0]:
        return False
    values, blocks = column[written], (written & ~written.shift(-1, fill_value=True)).sum()
    if len(values) > 1 and values.nunique() == 1:  # or it marks every other row
        return bool(blocks == len(values) and len(column) > 2 * len(values))
    return bool(values.is_unique or blocks > len(values) / 2)


def filled_down(column: "pd.Series[str]") -> "pd.Series[str]":
    return column.mask(column == "").ffill()


def one_spelling(column: "pd.Series[str]", ranks: "pd.Series[int]") -> "pd.Series[str]":
    """`CG` among rows of `cg` is the same label, unless both were run at the same scales."""
    usual: dict[str, str] = {}
    for label in column.value_counts().index:
        other = usual.setdefault(normalize("NFKC", label).casefold().rstrip("."), label)
        if other != label and len({*ranks[column == label]} & {*ranks[column == other]}) < 2:
            column = column.mask(column == label, other)
    return column


def without_counts(
    names: "pd.Series[str]", counts: Sequence["pd.Series[int]"], paths: bool = False
) -> "pd.Series[str]":
    """Names with N for each number that follows the scale: `cg_4` and `cg_8` become `cg_N`.

    The first of `counts` is the scale. In `paths`, the numbers of jobs and repeats go too.
    """
    if not paths:
        names = names.str.replace(_PLURAL, r"\1", regex=True)
    parts = [
        re.split(r"(\d+)", _DATE.sub("DATE", name) if paths else name) for name in names.tolist()
    ]
    alike: dict[tuple[str, ...], list[int]] = {}
    for row, pieces in enumerate(parts):
        alike.setdefault(tuple(pieces[::2]), []).append(row)
    columns = [column.tolist() for column in counts]
    for texts, rows in alike.items():
        own = [[column[row] for row in rows] for column in columns]
        for at in range(1, 2 * len(texts) - 1, 2):
            numbers = [int(parts[row][at][:18]) for row in rows]
            distinct, pairs = len(set(numbers)), len(set(zip(numbers, own[0], strict=True)))
            follows = (numbers in own and (paths or distinct > 1)) or 1 < distinct == pairs == len(
                set(own[0])
            )
            around = texts[at // 2], texts[at // 2 + 1]
            if follows or (paths and _numbers_runs(numbers, distinct < pairs, *around)):
                for row in rows:
                    parts[row][at] = "N"
    return pd.Series(["".join(pieces) for pieces in parts], names.index, object, names.name)


def _numbers_runs(numbers: list[int], recur: bool, before: str, after: str) -> bool:
    """Whether numbers in paths count jobs or repeats, as `run2` does and `size200` does not."""
    word = "".join(headings.words(before)[-1:])
    if word in _REPEAT_WORDS or all(n >= 10**5 and n % 1000 for n in numbers[:3]):  # or stamps
        return True
    unit = re.sub(r"[\W_].*", "", after)
    if unit or word == "v" or headings.role(word) in ("count", "work", "size", "setting"):
        return False
    if word and before[-1].isalpha() and word not in ("out", "log", "output", "result"):
        return not recur and len(set(numbers)) > 1  # as in t2, which may be anything
    distinct = set(numbers)
    return len(distinct) > 1 and (not recur or max(distinct) <= len(distinct))
