import gc
from pathlib import Path
from typing import Any

import click

from perfkit.cli._source import reading_options
from perfkit.cli._values import share
from perfkit.errors import PerfkitError

COUNT: Any = click.IntRange(1, 2**31 - 1)
NUMBER: Any = click.FLOAT
FAR = 32  # times the largest count; often a count in the wrong unit
ADVISED_SERIES = 20
"""With more series than this, advice is given only when an option asks for it."""


def _counts(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[int]:
    words = " ".join(given).replace(",", " ").split()
    return list(dict.fromkeys(COUNT(word, option, context) for word in words))


def _size(context: click.Context, option: click.Parameter, given: str | None) -> Any:
    if given is None:
        return None
    name, equals, values = given.partition("=")
    if not equals:
        raise click.BadParameter(f"{given!r} has no value. Write NAME=VALUE, as in n=4000.")
    return {name.strip(): [NUMBER(v, option, context) for v in values.split(",")]}


def _duration(_: click.Context, __: click.Parameter, given: str | None) -> float | None:
    if given is None:
        return None
    from perfkit.sweep.plan.values import seconds

    try:
        return seconds(given)
    except ValueError:
        raise click.BadParameter(f"{given!r} is not {seconds.__doc__}.") from None


@click.command()
@click.argument("source", type=click.Path(path_type=Path))
@click.option(
    "--predict",
    "ranks",
    metavar="N,N",
    multiple=True,
    callback=_counts,
    help="The counts to predict. By default, 2 and 4 times the largest measured.",
)
@click.option(
    "--size",
    metavar="NAME=N,N",
    callback=_size,
    help="Fit over ranks and this parameter together, and predict at these values of it.",
)
@click.option(
    "--efficiency",
    callback=share,
    metavar="70%",
    help="The least efficiency to keep.  [default: 70%]",
)
@click.option("--runs", type=COUNT, metavar="N", help="Cost a campaign of this many runs.")
@click.option("--machine", type=COUNT, metavar="N", help="Size the instances for this machine.")
@click.option("--smallest", type=COUNT, metavar="N", help="The smallest instance that fits.")
@click.option(
    "--deadline", metavar="TIME", callback=_duration, help="For an instance: seconds or h:mm:ss."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@reading_options
def command(source: Path, ranks: list[int], size: Any, as_json: bool, **options: Any) -> None:
    """Fit scaling laws, predict other rank counts, and advise."""
    # Searching for garbage, while importing and again at exit, would take a fifth of the time.
    gc.disable()
    click.get_current_context().call_on_close(gc.freeze)
    click.get_current_context().call_on_close(gc.enable)
    from perfkit.cli._forecast import forecast_json, print_forecast
    from perfkit.study import fit, load

    names = ("efficiency", "runs", "machine", "smallest", "deadline")
    asked = {name: value for name in names if (value := options.pop(name)) is not None}
    study = load(source, **options)
    result = fit(study, size=size)
    if not result.models:
        reasons = [f"{name}: {why}" for name, why in list(result.unfitted.items())[:3]]
        raise PerfkitError("\n".join(reasons) or f"{source} has no runs. Run its sweep.")

    largest = int(study.runs["ranks"].max())
    if ranks and max(ranks) > FAR * largest:
        click.echo(
            f"warning: {max(ranks):,} {study.source.unit} is {max(ranks) // largest:,} times the "
            "most that were run. Intervals have been checked on real series up to 5 times.",
            err=True,
        )
    advised = result.models if asked or len(result.models) <= ADVISED_SERIES else {}
    advice = {series: result.advice(series, ranks=tuple(ranks), **asked) for series in advised}
    (forecast_json if as_json else print_forecast)(result, study.source, ranks, advice)
