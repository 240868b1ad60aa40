import sys
from typing import Any

import click

from perfkit.cli._plan import LAUNCH, options

SITE = ("--account", "--partition", "--setup", "--sbatch", "--python", "--mpiexec", "--bind")


@click.command()
@options(
    ("--launcher", "local|slurm", "With slurm, check the cluster with one short two-node job."),
    *(row for row in LAUNCH if row[0] in SITE),
)
def command(**given: Any) -> None:
    """Check what is installed with a real two-rank run, and say how to get what is missing."""
    from perfkit.errors import PerfkitError
    from perfkit.sweep.doctor import checks
    from perfkit.sweep.site_check import site_checks

    given = {option: value for option, value in given.items() if value}
    on_cluster = given.get("launcher", "local") != "local"
    if given.keys() - {"launcher"} and not on_cluster:
        raise PerfkitError("Those options are for checking a cluster. Add --launcher slurm.")

    broken = False
    for check in site_checks(given) if on_cluster else checks():
        state, colour = ("ok", "green") if check.remedy is None else ("missing", "yellow")
        if check.remedy and check.vital:
            state, colour, broken = "FAILED", "red", True
        click.echo(f"{click.style(f'{state:8}', fg=colour)}{check.name:14}{check.found}")
        if check.remedy:
            click.echo(f"{'':22}{check.remedy}")
    sys.exit(broken)
