from pathlib import Path

import click

from perfkit.cli._output import print_json, print_table
from perfkit.errors import PerfkitError


@click.command()
@click.argument("folder", metavar="LOG_DIR", type=Path)
@click.option("--weak/--strong", default=None, help="The rules, if the folder does not say.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(folder: Path, weak: bool | None, as_json: bool) -> None:
    """Score a folder of MLLOG files by the rules of MLPerf HPC.

    Exits with 1 if the runs earn no score.
    """
    from perfkit.analysis.throughput.score import score
    from perfkit.importers.mlperf import read_logs

    if not folder.is_dir():
        raise PerfkitError(f"{folder} is not a folder. Give the one that holds result_N.txt.")
    logs = read_logs(folder)
    if logs is None:
        raise PerfkitError(f"{folder} holds no MLLOG events. Give the folder of result_N.txt.")
    result = score(logs, weak)
    dropped = result.instances[~result.instances["counted"]][["file", "reason"]]
    if as_json:
        print_json(
            {
                "benchmark": logs.benchmark,
                "kind": "weak" if result.weak else "strong",
                "logs": len(result.instances),
                "models": result.models,
                "minutes": result.minutes,
                "models_per_minute": result.models_per_minute,
                "problem": result.problem,
                "dropped": dropped.to_dict("records"),
            }
        )
    else:
        click.echo(
            f"{logs.benchmark}, {len(result.instances):,} logs. " + "\n".join(result.lines())
        )
        if len(dropped):
            click.echo()
            columns = {"dropped": dropped["file"].tolist(), "reason": dropped["reason"].tolist()}
            print_table(columns, left=list(columns))
    if result.problem:
        click.get_current_context().exit(1)
