import re
from math import prod
from pathlib import Path

import click

from perfkit.cli._output import print_json, save
from perfkit.ensemble.placement import Shape, TorusPlacement, moved, spell
from perfkit.errors import PerfkitError
from perfkit.units import plural


def _shape(_: click.Context, __: click.Parameter, text: str | None) -> Shape | None:
    if text is None:
        return None
    sides = re.split(r"\s*[xX×*,]\s*", text.strip())
    if not all(re.fullmatch(r"0*[1-9][0-9]{0,8}", side) for side in sides):
        raise click.BadParameter(f"{text!r} is not a shape. Write one as 8x2x8.")
    return tuple(map(int, sides))


@click.command()
@click.option("--machine", required=True, callback=_shape, metavar="SHAPE", help="As in 48x36x48.")
@click.option("--job", callback=_shape, metavar="SHAPE", help="By default, the whole machine.")
@click.option("--instance", required=True, callback=_shape, metavar="SHAPE", help="As in 8x2x8.")
@click.option("--ranks-per-node", type=click.IntRange(1, 1024), default=1, show_default=True)
@click.option("--out", type=Path, metavar="DIR", help="Write a rank file for each instance here.")
@click.option(
    "--hosts",
    type=Path,
    metavar="FILE",
    help="The machine's host names, x changing fastest. Rank files then hold names.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    machine: Shape,
    job: Shape | None,
    instance: Shape,
    ranks_per_node: int,
    out: Path | None,
    hosts: Path | None,
    as_json: bool,
) -> None:
    """Tile a torus into jobs and instances, with each instance's ranks in a ring.

    Hops are counted in logical coordinates. --json prints the counts, the `ring`, and the corner
    of each job and instance.
    """
    if hosts and not out:
        raise PerfkitError("--hosts is for rank files. Give --out too.")
    placement = TorusPlacement(machine, job or machine, instance)
    jobs, each = len(placement.job_corners), len(placement.instance_corners)
    hops = placement.hops()
    if out:
        _write_rank_files(placement, out, hosts, ranks_per_node)
        click.echo(f"Wrote {plural(jobs * each, 'rank files')} under {out}.", err=True)
    if as_json:
        print_json(
            {
                "jobs": jobs,
                "instances": jobs * each,
                "single_hops": hops.count(1),
                "longest_hop": max(hops),
                "job_corners": placement.job_corners,
                "instance_corners": placement.instance_corners,
                "ring": [node for node in placement.ring for _ in range(ranks_per_node)],
            }
        )
        return
    click.echo(
        f"{plural(prod(machine), 'nodes')} hold {plural(jobs, 'jobs')} of "
        f"{spell(placement.job)}, each with {plural(each, 'instances')} of {spell(instance)}: "
        f"{plural(jobs * each, 'instances')} of {plural(len(hops), 'nodes')}."
    )
    if len(hops) > 1:
        click.echo(
            f"{hops.count(1):,} of the {len(hops):,} steps around each ring are single hops."
        )
    if max(hops) > 1:
        click.echo(
            f"The other takes {max(hops)}. A closed ring needs two axes and an even number of "
            "nodes, or an axis that spans the machine and so wraps around."
        )


def _write_rank_files(
    placement: TorusPlacement, out: Path, hosts: Path | None, copies: int
) -> None:
    """A line per rank: its host's name, or its coordinates within the job."""
    names = hosts.read_text(encoding="utf-8-sig", errors="replace").split() if hosts else []
    if hosts and len(names) != prod(placement.machine):
        raise PerfkitError(
            f"{hosts} has {plural(len(names), 'names')}, and the machine has "
            f"{prod(placement.machine):,} nodes. List each node once, and nothing else."
        )
    if out.exists() and any(out.glob("job*/instance*")):
        raise PerfkitError(f"{out} already holds rank files. Remove them, or give another --out.")
    strides = [prod(placement.machine[:axis]) for axis in range(len(placement.machine))]

    for job, origin in enumerate(placement.job_corners):
        folder = out / f"job{job}"
        for instance, corner in enumerate(placement.instance_corners):
            nodes = [moved(node, corner) for node in placement.ring]
            if names:
                places = (zip(moved(node, origin), strides, strict=True) for node in nodes)
                lines = [names[sum(at * stride for at, stride in place)] for place in places]
            else:
                lines = [f"({','.join(map(str, node))})" for node in nodes]
            path = folder / f"instance{instance}.{'hosts' if names else 'vcoord'}"
            save(path, "".join(f"{line}\n" * copies for line in lines).encode())
