from pathlib import Path

import click

from perfkit.cli._output import print_json, print_table, printable


@click.command()
@click.argument("study", type=click.Path(path_type=Path))
@click.option(
    "--machine",
    "names",
    metavar="NAME|FILE",
    multiple=True,
    help="The machine to replay on. May be repeated.  [default: ideal]",
)
@click.option("--ranks-per-node", type=click.IntRange(min=1), metavar="N", help="By default, all.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(study: Path, names: tuple[str, ...], ranks_per_node: int | None, as_json: bool) -> None:
    """What if the traced runs had been on another machine, or on an ideal network?"""
    from perfkit.study import load
    from perfkit.units import number, percent

    table = load(study).what_if(*names, ranks_per_node=ranks_per_node)
    if as_json:
        return print_json({"points": table.to_dict("records")})
    for series, rows in table.groupby("series", sort=False):
        click.secho(f"\n{printable(str(series))}", bold=True)
        columns = {
            "ranks": [f"{ranks:,}" for ranks in rows["ranks"]],
            "origin": list(rows["origin"]),
            "seconds": list(map(number, rows["seconds"])),
            "serialisation": list(map(percent, rows["serialisation"])),
            "transfer": list(map(percent, rows["transfer"])),
            "machine": list(rows["machine"]),
            "emulated seconds": list(map(number, rows["emulated_seconds"])),
            "change": [f"{r - 1:+z.0%}" for r in rows["emulated_seconds"] / rows["seconds"]],
        }
        print_table(columns, left=["origin", "machine"])
