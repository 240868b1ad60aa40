from typing import Any

import click

from perfkit.cli._plan import options
from perfkit.errors import PerfkitError


@click.command()
@click.argument("name", required=False)
@click.option("--list", "listing", is_flag=True, help="Name the machines that perfkit describes.")
@click.option("--against", metavar="FILE", help="The recording machine's file, to find core_speed.")
@options(
    ("--ranks", "N", "Ranks, one for each core.  [default: this machine's cores]"),
    ("--nodes", "N", "Two, to measure the network as well."),
    ("--ranks-per-node", "N", "A node's cores."),
    ("--mpiexec", "LINE", "The launch line."),
    ("--launcher", "local|slurm", "Run here, or submit a job.  [default: local]"),
    ("--setup", "LINE...", "A shell line at the start of the job."),
    ("--sbatch", "OPTION...", "An option of sbatch, as in --sbatch=--account=mine."),
)
def command(name: str | None, listing: bool, against: str | None, **given: Any) -> None:
    """Describe a machine for emulation: measure this one, or print the one called NAME.

    \b
    perfkit machine > laptop.toml
    perfkit machine --launcher slurm --nodes 2 --ranks-per-node 128 --against laptop.toml
    """
    from perfkit.emulation.machine import SHIPPED, find_machine

    given = {option: value for option, value in given.items() if value}
    if (name or listing) and (given or against):
        raise PerfkitError("Those options are for measuring a machine. Leave out NAME and --list.")
    if listing:
        click.echo("\n".join(SHIPPED))
    elif name in SHIPPED:
        click.echo(SHIPPED[name].read_text(encoding="utf-8"), nl=False)
    elif name:
        click.echo(find_machine(name).as_toml(), nl=False)
    else:
        from perfkit.sweep.machine_benchmark import measure

        machine = measure(given, find_machine(against) if against else None)
        click.echo(f"# Measured by `perfkit machine`.\n{machine.as_toml()}", nl=False)
