from pathlib import Path
from typing import Any

import click

from perfkit.cli._garbage import pause_collection
from perfkit.cli._output import print_json, print_lines, records
from perfkit.cli._source import reading_options
from perfkit.cli._values import share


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
    """Test two studies for a change; exit with 1 if any total got slower.

    BEFORE and AFTER are study folders, or files of timings.
    """
    pause_collection()
    from perfkit.analysis.scaling.compare import compare
    from perfkit.cli._changes import comparison_lines
    from perfkit.study import load

    old, new = (load(path, **reading).source for path in (before, after))
    comparison = compare(old, new, threshold)
    notes = [*dict.fromkeys([*old.notes, *new.notes]), *comparison.notes]
    if as_json:
        tables = {n: records(getattr(comparison, n)) for n in ("points", "regions", "broken")}
        summary = {"regression": comparison.regressed, "threshold": threshold, "unit": old.unit}
        print_json({**summary, **tables, "notes": notes})
    else:
        print_lines(comparison_lines(comparison, notes, old.unit, threshold))
    click.get_current_context().exit(int(comparison.regressed))
