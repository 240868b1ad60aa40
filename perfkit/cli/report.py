from pathlib import Path
from typing import Any

import click

from perfkit.cli._source import reading_options


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=Path)
@click.option("-o", "--output", default="report.html", show_default=True, type=Path)
@click.option("--baseline", type=int, help="The rank count that speedup is relative to.")
@reading_options
def command(sources: tuple[Path, ...], output: Path, baseline: int | None, **reading: Any) -> None:
    """Write one HTML file that opens offline."""
    from perfkit.dashboards.findings import Findings
    from perfkit.dashboards.report import render_report
    from perfkit.study import load

    page = render_report([Findings(load(source, **reading), baseline) for source in sources])
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(page, encoding="utf-8")
    click.echo(output)
