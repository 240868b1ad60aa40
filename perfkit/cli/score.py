from pathlib import Path

import click

from perfkit.cli._output import print_document


@click.command()
@click.argument("folder", metavar="LOG_DIR", type=Path)
@click.option("--weak/--strong", default=None, help="The rules, if the folder does not say.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(folder: Path, weak: bool | None, as_json: bool) -> None:
    """Score a folder of MLLOG files by the rules of MLPerf HPC.

    It reads every result_N.txt at any depth or, if there is none, every file with MLLOG events.
    A run's own status is ignored, and one on synthetic data never counts. Exits with 1 if the
    runs earn no score.

    \b
    cosmoflow  10 runs with eval_error <= 0.124
    deepcam     5 runs with eval_accuracy >= 0.82
    oc20        5 runs with eval_error <= 0.036
    openfold   10 runs with eval_accuracy >= 0.8

    A strong score takes exactly that many logs, of which one may fail. A weak score takes at
    least that many. If it drops a run from outside pruned_results/, the score with every
    submitted run is given too, as `as_submitted` in the JSON.
    """
    from perfkit.ensemble.mlperf import score_folder
    from perfkit.report.short import score_section

    result = score_folder(folder, weak)
    print_document([score_section(result)], as_json)
    if result.problem:
        click.get_current_context().exit(1)
