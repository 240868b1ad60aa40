"""The options that say how to read a SOURCE, shared by every command that takes one."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def _conditions(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    conditions: dict[str, list[str]] = {}
    for condition in given:
        column, equals, value = condition.partition("=")
        if not equals:
            raise click.BadParameter(f"{condition!r} has no value. Write COLUMN=VALUE.")
        conditions.setdefault(column, []).append(value)
    return conditions


def _columns(name: str, meaning: str) -> Callable[[Any], Any]:
    return click.option(name, metavar="NAME", multiple=True, help=f"{meaning} May be repeated.")


_OPTIONS = [
    click.option(
        "--weak/--strong",
        default=None,
        help="Whether the problem grows with the ranks, for a file that does not say.",
    ),
    click.option(
        "--where",
        metavar="COLUMN=VALUE",
        multiple=True,
        callback=_conditions,
        help="Read only these rows, or these runs of a study. May be repeated.",
    ),
    click.option("--ranks-column", metavar="NAME", help="The column that counts ranks or nodes."),
    _columns("--time-column", "The column, or the metric, that holds times."),
    _columns("--rate-column", "A figure of merit (work per second) to read in place of a time."),
    _columns("--series-column", "A column that tells one problem from another."),
    _columns("--ignore-column", "A column to pass over."),
    click.option(
        "--work-column", metavar="NAME", help="Divide each time by this column, such as steps."
    ),
    click.option("--time-unit", metavar="UNIT", help="ns, us, ms, s, min, h or d."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option(
        "--table", type=click.IntRange(min=1), metavar="N", help="Which of several tables."
    ),
    click.option("--time-regex", metavar="REGEX", help="Finds a log's time: a group around it."),
    click.option(
        "--ranks-regex", metavar="REGEX", help="Finds the rank count in a log's path or text."
    ),
    click.option(
        "--match",
        type=click.Choice(["first", "last", "sum"]),
        help="Which time, if a log has several.",
    ),
    click.option(
        "--programs", metavar="FILE", help="Patterns for the logs of more programs, in TOML."
    ),
    click.option(
        "--assume-ranks",
        type=click.IntRange(min=1),
        metavar="N",
        help="The rank count of a file that records none.",
    ),
]


def reading_options(command: Command) -> Command:
    """Add options that the command gathers as `**reading` and passes on to `load`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
