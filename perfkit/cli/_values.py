"""Option values that several commands take."""

import click


def share(_: click.Context, __: click.Parameter, given: str | None) -> float | None:
    """A fraction, written as 70% or 0.7. A bare 1 or 5 could mean either, and is refused."""
    if given is None:
        return None
    percent = given.endswith("%")
    try:
        value = float(given.removesuffix("%"))
    except ValueError:
        value = -1
    if not 0 <= value < (1e6 if percent else 1):
        raise click.BadParameter(f"{given!r} is not a share. Write a percentage, as in 70%.")
    return value / 100 if percent else value


def duration(_: click.Context, __: click.Parameter, given: str | None) -> float | None:
    """Seconds, written as a sweep takes them."""
    if given is None:
        return None
    from perfkit.sweep.plan.values import SECONDS, seconds

    try:
        return seconds(given)
    except ValueError:
        raise click.BadParameter(f"{given!r} is not {SECONDS}.") from None
