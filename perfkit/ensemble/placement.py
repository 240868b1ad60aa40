"""Tiles a torus into jobs and instances, and threads a ring through each instance."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product
from math import prod

from perfkit.errors import PerfkitError

Shape = tuple[int, ...]
Node = tuple[int, ...]

MAX_NODES = 2_000_000
AXES = "xyzabc"


def spell(shape: Shape) -> str:
    return "x".join(map(str, shape))


@dataclass
class TorusPlacement:
    machine: Shape
    job: Shape
    instance: Shape

    def __post_init__(self) -> None:
        if not len(self.machine) == len(self.job) == len(self.instance) <= len(AXES):
            shapes = ", ".join(map(spell, (self.machine, self.job, self.instance)))
            raise PerfkitError(f"Give {shapes} the same number of axes, at most {len(AXES)}.")
        if prod(self.machine) > MAX_NODES:
            raise PerfkitError(f"The machine has over {MAX_NODES:,} nodes. Give a part of it.")
        _require_tiling("job", self.job, "machine", self.machine)
        _require_tiling(
            "instance", self.instance, "machine" if self.job == self.machine else "job", self.job
        )

    @cached_property
    def job_corners(self) -> list[Node]:
        return _corners(self.machine, self.job)

    @cached_property
    def instance_corners(self) -> list[Node]:
        """Within a job."""
        return _corners(self.job, self.instance)

    @cached_property
    def ring(self) -> list[Node]:
        """An instance's nodes in rank order: a closed ring of single hops, wherever one exists.

        Otherwise, just one step is longer.
        """
        axes = [axis for axis, side in enumerate(self.instance) if side > 1]
        even = [axis for axis in axes if self.instance[axis] % 2 == 0]
        wrapping = [axis for axis in axes if self.instance[axis] == self.machine[axis]]
        if len(axes) < 2:
            return self._snake(axes)
        chosen = (even or wrapping or axes)[0]
        line, rest = self._snake([chosen]), self._snake([a for a in axes if a != chosen])
        rows, columns = (line, rest) if even else (rest, line)
        steps = _comb(len(rows), len(columns), closes=bool(even or wrapping))
        return [moved(rows[row], columns[column]) for row, column in steps]

    def hops(self) -> list[int]:
        """The links from each rank to the next, and from the last to the first."""
        pairs = zip(self.ring, self.ring[1:] + self.ring[:1], strict=True)
        return [
            sum(
                min(abs(a - b), side - abs(a - b))
                for a, b, side in zip(*pair, self.machine, strict=True)
            )
            for pair in pairs
        ]

    def _snake(self, axes: list[int]) -> list[Node]:
        """A path of single hops through all of an instance's extent along these axes."""
        path = [(0,) * len(self.instance)]
        for axis in axes:
            path = [
                (*node[:axis], step, *node[axis + 1 :])
                for step in range(self.instance[axis])
                for node in (path[::-1] if step % 2 else path)
            ]
        return path


def moved(node: Node, by: Node) -> Node:
    return tuple(a + b for a, b in zip(node, by, strict=True))


def _comb(rows: int, columns: int, closes: bool) -> Iterator[tuple[int, int]]:
    """To and fro along each row, leaving the first column free for the way back.

    That `closes` if the rows are even in number, or wrap around. If not, the last two rows are
    woven together, so that the way back is one diagonal step away.
    """
    yield 0, 0
    for row in range(rows if closes else rows - 2):
        across = range(1, columns)
        yield from ((row, column) for column in (across[::-1] if row % 2 else across))
    if not closes:
        for column in range(columns - 1, 0, -1):
            pair = [(rows - 2, column), (rows - 1, column)]
            yield from pair[::-1] if column % 2 else pair
    yield from ((row, 0) for row in range(rows - 1, 0, -1))


def _corners(outer: Shape, inner: Shape) -> list[Node]:
    """The first axis changes fastest."""
    starts = [range(0, whole, part) for whole, part in zip(outer, inner, strict=True)]
    return [corner[::-1] for corner in product(*starts[::-1])]


def _require_tiling(part: str, inner: Shape, whole: str, outer: Shape) -> None:
    faults = [
        f"along {axis}, {side} is more than {room}"
        if side > room
        else f"along {axis}, {side} does not divide {room} ({room % side} left over)"
        for axis, side, room in zip(AXES, inner, outer, strict=False)
        if room % side
    ]
    if not faults:
        return
    divisors = [[d for d in range(1, room + 1) if room % d == 0] for room in outer]
    alike = [shape for shape in product(*divisors) if prod(shape) == prod(inner)]
    turned = set(permutations(inner))
    alike.sort(key=lambda shape: (shape not in turned, sum(shape)))
    nearest = tuple(
        min(sides, key=lambda d: abs(d - side)) for side, sides in zip(inner, divisors, strict=True)
    )
    remedy = f"The nearest shape that does is {spell(nearest)} ({prod(nearest):,} nodes)"
    if alike:
        remedy += f"; with {prod(inner):,} nodes, try {' or '.join(map(spell, alike[:3]))}"
    raise PerfkitError(
        f"The {part} {spell(inner)} does not tile the {whole} {spell(outer)}: "
        f"{'; '.join(faults)}. {remedy}."
    )
