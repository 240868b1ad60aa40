"""Tells strong scaling from weak, and says how."""

import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.importers.options import ImportOptions
from perfkit.importers.tables import headings
from perfkit.importers.tables.table import RawTable, listed


def kinds(
    runs: pd.DataFrame,
    labels: "pd.Series[str]",
    sizes: list[pd.Series],
    table: RawTable,
    options: ImportOptions,
) -> "pd.Series[str] | str":
    """From a column, the options, the runs' `labels`, the title or the `sizes`, in that order."""
    asked = None if options.weak is None else "weak" if options.weak else "strong"
    if "kind" in runs:
        if asked and (runs["kind"] != asked).any():
            raise PerfkitError(
                f"it says that some runs are not {asked} scaling. Leave out --{asked}, or choose "
                "rows with --where."
            )
        return runs["kind"]
    if asked:
        table.notes.append(f"Read as {asked} scaling.")
        return asked

    named = {label: _mentioned(label) for label in labels.unique()}
    if all(named.values()) or ("weak" in named.values() and not _mentioned(table.title)):
        table.notes.append("Read as weak scaling where a series' name says so, and else as strong.")
        return labels.map({label: said or "strong" for label, said in named.items()})

    kind, because = "strong", "by default"
    if said := _mentioned(table.title):
        kind, because = said, "as the file's name or title says"
    elif sizes and runs["ranks"].nunique() > 1:
        size = pd.concat(sizes, axis=1).astype(float).prod(axis=1)
        if (runs["ranks"].groupby(size).nunique() == 1).all():
            per_rank = (size**power / runs["ranks"] for power in (1, 2, 3))
            sized = listed(column.name for column in sizes)
            if not any(share.max() < 1.25 * share.min() for share in per_rank):
                raise PerfkitError(f"{sized} changes with the scale. Give --weak or --strong.")
            kind, because = "weak", f"since {sized} grows with the scale"
    other = "--weak if the problem grows with the scale" if kind == "strong" else "--strong if not"
    table.notes.append(f"Read as {kind} scaling, {because}; give {other}.")
    return kind


def _mentioned(text: str) -> str:
    said = {"strong", "weak"} & {*headings.words(text)}
    return said.pop() if len(said) == 1 else ""
