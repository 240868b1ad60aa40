"""From a reader's table to runs, with notes on every choice that was made on the way."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.importers.imported import ImportedSource
from perfkit.importers.options import ImportOptions
from perfkit.importers.profile import Profile
from perfkit.importers.tables import columns, headings
from perfkit.importers.tables.cells import durations
from perfkit.importers.tables.facts import take_facts
from perfkit.importers.tables.parts import read_parts
from perfkit.importers.tables.series import separate
from perfkit.importers.tables.table import RawTable, find, listed, named, on_lines, select
from perfkit.store.schema import Run


def to_source(name: str, table: RawTable, options: ImportOptions) -> ImportedSource:
    ignored = [find(column, table.cells.columns) for column in options.ignore_column]
    cells = select(table.cells, options.where).drop(columns=ignored)
    if job := named(cells, "jobid"):  # sacct lists a job's steps below it, as in 12.batch
        jobs = cells[job].str.partition(".")
        cells = cells[(jobs[1] == "") | ~jobs[0].isin(cells[job])]
    table = replace(table, cells=cells, title=f"{name}\n{table.title}")
    scale, unit = columns.scale_column(table, options)
    measures = columns.measures(table, options, scale)
    table.unit_column = columns.unit_column(table.cells)
    used = [scale, *measures.columns, table.unit_column]
    rest = table.cells.drop(columns=[column for column in used if column])
    facts = take_facts(rest, unit)

    counts = columns.counts(table, scale, measures)
    frames, spelt = [], []
    profiles: Mapping[int, Profile] = {}
    factors: dict[int, float] = {}
    for measure, values in measures.chosen.items():
        runs = facts.loc[values.index].assign(ranks=counts[values.index])
        runs["series"] = "" if measures.repeats or len(measures.chosen) == 1 else measure
        for origin in {"emulated", "predicted"} & {*headings.words(measure)}:
            runs["origin"] = origin
        runs["rate"] = headings.key(measure) in map(headings.key, options.rate_column)
        if runs["rate"].all():
            rates = durations(values, "s", options.decimal, table.semicolons)
            whole = rates * runs["ranks"] if _is_per_unit(measure) else rates
            runs["seconds"] = 1 / whole.where(whole > 0)
            spelt.append(f"1 / {measure!r} (seconds per unit of work)")
        else:
            time_unit = columns.time_unit(measure, table, options)
            runs["seconds"] = columns.seconds(values, time_unit, table, options)
            spelt.append(f"{measure!r} ({_spelling(values, time_unit, table)})")
            if table.profiles:
                profiles = table.profiles
                factors |= dict.fromkeys(values.index, headings.SECONDS_IN[time_unit])
            elif len(measures.chosen) == 1:
                others = {n: c for n, c in measures.others.items() if n in rest}
                if "wall_seconds" in others:
                    runs["wall_seconds"] = columns.seconds(
                        rest.pop("wall_seconds"), "s", table, options
                    )
                parts, profiles = read_parts(others, runs["seconds"], time_unit, table, options)
                rest = rest.drop(columns=parts)
                factors = dict.fromkeys(profiles, 1.0)
        unread = values[runs["seconds"].isna() & (runs["cause"] == "")]
        said = unread[[bool(columns.FAILURES.match(cell)) for cell in unread]]
        runs.loc[said.index, "cause"] = said
        frames.append(runs)
    table.notes.insert(0, f"Read {scale!r} as {unit} and {', '.join(spelt)} as the time.")

    runs = _usable(pd.concat(frames).rename_axis("line").reset_index(), table, measures.repeats)
    separate(runs, rest.loc[runs["line"]].reset_index(drop=True), table, options)
    # A weak series' unit of work is each rank's share.
    runs["seconds"] *= runs["ranks"].where(runs.pop("rate") & (runs["kind"] == "weak"), 1)
    _note_scatter(runs, unit, table)
    regions = {
        run: (profiles[line], factors[line])
        for run, line in enumerate(runs.pop("line").tolist())
        if line in factors and profiles[line]
    }
    return ImportedSource(name, _records(runs, unit), regions, unit, table.notes)


def _is_per_unit(name: str) -> bool:
    """As in "FOM per node"."""
    words = headings.words(name)
    return any(a == "per" and headings.scale_unit(b) for a, b in pairwise(words))


def _spelling(values: "pd.Series[str]", unit: str, table: RawTable) -> str:
    sample = next((cell for cell in values if cell[:1].isdigit()), "")
    if ":" in sample:
        return "h:mm:ss" if sample.count(":") > 1 else "h:mm" if unit[0] == "h" else "m:ss"
    own = sample[-1:].isalpha() or table.unit_column
    return (
        "in the units given"
        if own
        else f"in {'seconds' if headings.SECONDS_IN[unit] == 1 else unit}"
    )


def _usable(runs: pd.DataFrame, table: RawTable, ragged: bool) -> pd.DataFrame:
    failed, word = (runs["cause"] != "") & (runs["ranks"] > 0), table.cells.index.name
    runs["seconds"] = runs["seconds"].where((runs["seconds"] > 0) & ~failed)
    empty = runs["seconds"].isna() & ~failed
    if runs["seconds"].isna().all():
        raise PerfkitError("no run in it finished with a time above zero. Give one that did.")
    if failed.any():
        causes = listed(runs["cause"][failed].unique(), 3)
        table.notes.append(
            f"Runs that failed ({causes}) do not count: {on_lines(runs['line'][failed], word)}."
        )
    if empty.any() and not ragged:
        table.notes.append(
            f"Left out {on_lines(runs['line'][empty], word)}, with no time above zero."
        )
    return runs[~empty].reset_index(drop=True)


def _note_scatter(runs: pd.DataFrame, unit: str, table: RawTable) -> None:
    seconds = runs.groupby(["series", "ranks", "origin"], sort=False)["seconds"]
    ratios = (seconds.max() / seconds.min())[seconds.count() > 1]
    typical = ratios.groupby("series").median()
    if (typical > 1.5).any():
        table.notes.append(
            f"Rows of {listed(typical.index[typical > 1.5], 3)} with the same {unit} are read as "
            f"repeats, yet differ by up to {typical.max():.1f}x. If they are different problems, "
            "name the column that says so with --series-column."
        )


def _records(runs: pd.DataFrame, unit: str) -> pd.DataFrame:
    """With every field of `Run`."""
    if unit == "nodes":
        runs["nodes"] = runs["ranks"]
    if unit in ("nodes", "cores", "GPUs"):  # cost is then counted in the unit of scale
        runs["cores"] = runs["ranks"]
    failed = runs["cause"] != ""
    runs = runs.assign(
        run=runs.index,
        threads=runs["threads"].fillna(1).astype(int) if "threads" in runs else 1,
        repeat=runs.groupby(["series", "ranks", "origin"]).cumcount(),
        status=failed.map({True: "failed", False: "ok"}),
        cause=runs["cause"].where(failed),
        warnings=pd.Series([[]] * len(runs), dtype=object),
    )
    plain = vars(Run(0, "", 0, nodes=None, timer="imported"))
    return pd.DataFrame({name: runs.get(name, value) for name, value in plain.items()})
