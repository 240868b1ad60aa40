from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from perfkit.analysis.units import MISSING, counting, number, percent
from perfkit.cli._output import print_json, print_paragraph, print_table
from perfkit.cli._source import reading_options
from perfkit.cli._values import share

if TYPE_CHECKING:
    import pandas as pd

    from perfkit.analysis.scaling.compare import Comparison

SHOWN_REGIONS = 20


@click.command()
@click.argument("before", type=click.Path(path_type=Path))
@click.argument("after", type=click.Path(path_type=Path))
@click.option(
    "--threshold",
    callback=share,
    metavar="N%",
    default="5%",
    show_default=True,
    help="The change that matters.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@reading_options
def command(before: Path, after: Path, threshold: float, as_json: bool, **reading: Any) -> None:
    """Test two studies for a change; exit with 1 if any total got slower."""
    from perfkit.analysis.scaling.compare import compare
    from perfkit.study import load

    old, new = (load(path, **reading).source for path in (before, after))
    comparison = compare(old, new, threshold)
    notes = [*dict.fromkeys([*old.notes, *new.notes]), *comparison.notes]
    if as_json:
        tables = {
            n: getattr(comparison, n).to_dict("records") for n in ("points", "regions", "broken")
        }
        summary = {"regression": comparison.regressed, "threshold": threshold, "unit": old.unit}
        print_json({**summary, **tables, "notes": notes})
    else:
        for note in notes:
            print_paragraph(note)
        _print(comparison, old.unit, threshold)
    click.get_current_context().exit(int(comparison.regressed))


def _print(comparison: "Comparison", unit: str, threshold: float) -> None:
    points, regions = comparison.points, comparison.regions
    _print_rows(points, unit)
    changed = regions[~regions["verdict"].isin(["same", "unclear"])]
    if len(changed):
        moved = (changed["after"].fillna(0) - changed["before"].fillna(0)).abs()
        shown = f", {SHOWN_REGIONS} of {len(changed)}" if len(changed) > SHOWN_REGIONS else ""
        click.echo(f"\nRegions that changed, largest change first{shown}")
        _print_rows(changed.loc[moved.nlargest(SHOWN_REGIONS).index], unit)

    click.echo()
    for row in comparison.broken.to_dict("records"):
        place = f"{row['series']} on {counting(row['ranks'], unit)}"
        print_paragraph(f"Regression: every run of {place} now fails. {row['cause']}")
    slower, unclear = ((points["verdict"] == verdict).sum() for verdict in ("slower", "unclear"))
    beyond = f"significantly slower, by more than {100 * threshold:g}%"
    if slower:
        print_paragraph(f"Regression: {slower} of {counting(len(points), 'points')} got {beyond}.")
    elif not comparison.regressed:
        print_paragraph(f"No regression: no point got {beyond}.")
    if unclear:
        click.echo(f"Noise leaves {counting(unclear, 'points')} unclear; more repeats would tell.")


def _print_rows(rows: "pd.DataFrame", unit: str) -> None:
    def signed(change: float) -> str:
        return f"{change:+.1%}" if change == change else percent(change)

    intervals = zip(rows["low"], rows["high"], strict=True)
    columns = {
        "series": list(rows["series"]),
        unit: [f"{ranks:,}" for ranks in rows["ranks"]],
        "origin": list(rows["origin"]),
        **({"region": list(rows["region"])} if "region" in rows else {}),
        "before (s)": list(map(number, rows["before"])),
        "after (s)": list(map(number, rows["after"])),
        "change": list(map(signed, rows["change"])),
        "90% interval": [
            f"{signed(a)} to {signed(b)}" if a == a else MISSING for a, b in intervals
        ],
        "p": [f"{p:.3f}" if p == p else MISSING for p in rows["p_value"]],
        "verdict": list(rows["verdict"]),
    }
    print_table(columns, left=["series", "origin", "region", "verdict"])
