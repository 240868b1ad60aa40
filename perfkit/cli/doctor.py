import sys

import click


@click.command()
def command() -> None:
    """Check what is installed with a real two-rank run, and say how to get what is missing."""
    from perfkit.sweep.doctor import checks

    broken = False
    for check in checks():
        state, colour = ("ok", "green") if check.remedy is None else ("missing", "yellow")
        if check.remedy and check.vital:
            state, colour, broken = "FAILED", "red", True
        click.echo(f"{click.style(f'{state:8}', fg=colour)}{check.name:14}{check.found}")
        if check.remedy:
            click.echo(f"{'':22}{check.remedy}")
    sys.exit(broken)
