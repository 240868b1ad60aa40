import json
import math
import socket
from itertools import product

import pytest
from click.testing import CliRunner
from support import MPI_ENVIRONMENT, execute

from perfkit.cli import main
from perfkit.ensemble.placement import TorusPlacement


def place(line, *more, status=0):
    result = CliRunner().invoke(main, ["place", *line.split(), *map(str, more)])
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


def distance(a, b, machine):
    return sum(
        min((p - q) % side, (q - p) % side) for p, q, side in zip(a, b, machine, strict=True)
    )


def ring_exists(shape, machine):
    """By exhaustive search."""
    nodes = list(product(*map(range, shape)))

    def extend(path):
        if len(path) == len(nodes):
            return distance(path[-1], path[0], machine) == 1
        near = (n for n in nodes if n not in path and distance(n, path[-1], machine) == 1)
        return any(extend([*path, node]) for node in near)

    return extend(nodes[:1])


def test_every_small_shape_has_a_ring_if_one_exists():
    for shape, copies in product(product(range(1, 6), repeat=3), product((1, 2), repeat=3)):
        machine = tuple(side * times for side, times in zip(shape, copies, strict=True))
        placement = TorusPlacement(machine, machine, shape)
        ring = placement.ring
        assert sorted(ring) == list(product(*map(range, shape)))
        hops = [distance(a, b, machine) for a, b in zip(ring, ring[1:] + ring[:1], strict=True)]
        assert hops == placement.hops() and hops.count(1) >= len(ring) - 1
        if max(hops) > 1 and len(ring) <= 15:
            assert not ring_exists(shape, machine)
        elif max(hops) > 1:  # a chessboard's colours alternate, so an odd ring must wrap
            assert math.prod(shape) % 2 and max(hops) == 2
            assert all(side in (1, whole / 2) for side, whole in zip(shape, machine, strict=True))


def test_fugaku(tmp_path):
    line = "--machine 48x36x48 --job 24×6×48 --instance 8x2x8 --json --out"
    result = json.loads(place(line, tmp_path))
    assert (result["jobs"], result["instances"], result["single_hops"]) == (12, 648, 128)
    lines = [line for path in tmp_path.glob("job11/*.vcoord") for line in path.read_text().split()]
    assert sorted(lines) == sorted(
        f"({x},{y},{z})" for x, y, z in product(*map(range, (24, 6, 48)))
    )
    assert "already holds" in place(line, tmp_path, status=2)


def test_host_files_follow_the_ring(tmp_path):
    (tmp_path / "hosts").write_text("a b c d\ne f g h\n")
    place("--machine 4x2 --job 2x2 --instance 2x2 --out", tmp_path, "--hosts", tmp_path / "hosts")
    assert "".join((tmp_path / "job1" / "instance0.hosts").read_text().split()) == "cghd"


def test_mpiexec_takes_a_host_file(tmp_path):
    (tmp_path / "hosts").write_text("localhost")
    line = "--machine 1 --instance 1 --ranks-per-node 3 --out"
    place(line, tmp_path, "--hosts", tmp_path / "hosts")
    launch = ["mpiexec", "--map-by", "seq", "--bind-to", "none", "--hostfile"]
    done = execute(*launch, tmp_path / "job0" / "instance0.hosts", "hostname", env=MPI_ENVIRONMENT)
    assert done.stdout.split() == [socket.gethostname()] * 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--machine 48x36x48 --job 24x7x48 --instance 8x1x8", "along y, 7 does not divide 36"),
        ("--machine 24x6x48 --instance 8x8x2", "try 8x2x8"),
        ("--machine 4x4x4 --instance 2x2", "same number of axes"),
        ("--machine 4x0 --instance 2x2", "not a shape"),
        ("--machine 9999x9999 --instance 1x1", "over 2,000,000 nodes"),
    ],
)
def test_shapes_that_do_not_tile_are_explained(line, message):
    assert message in place(line, status=2)
