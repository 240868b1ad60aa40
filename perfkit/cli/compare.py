from pathlib import Path
from typing import Any

import click

from perfkit.cli._output import print_document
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
    """Test two studies for a change; exit with 1 on a regression.

    BEFORE and AFTER are study folders, or files of timings.
    """
    from perfkit.report.comparison import comparison_section
    from perfkit.study import load

    old, new = (load(path, **reading) for path in (before, after))
    found = new.compare(old, threshold)
    print_document([comparison_section(old, new, found, charts=False)], as_json)
    click.get_current_context().exit(int(found.result == "regression"))
