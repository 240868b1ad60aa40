from pathlib import Path

import click

from perfkit.cli._output import print_document


@click.command()
@click.argument("folder", metavar="LOG_DIR", type=Path)
@click.option("--weak/--strong", default=None, help="The rules, if the folder does not say.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(folder: Path, weak: bool | None, as_json: bool) -> None:
    """Score a folder of MLLOG files by the rules of MLPerf HPC.

    Exits with 1 if the runs earn no score.
    """
    from perfkit.ensemble.mlperf import score_folder
    from perfkit.report.short import score_section

    result = score_folder(folder, weak)
    print_document([score_section(result)], as_json)
    if result.problem:
        click.get_current_context().exit(1)
