"""Decisions drawn from a model: how many ranks to ask for, and what they will cost."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from perfkit.analysis.models.model import FEWEST_POINTS, Model
from perfkit.analysis.prediction.costs import Allocation
from perfkit.analysis.prediction.instance_size import instance_size
from perfkit.analysis.scaling.points import efficiency
from perfkit.errors import PerfkitError

MOST_RANKS = 2**31 - 1
HORIZON = 64
"""Advice looks no further than this many times the largest measured count, unless asked to."""
LEAST_SHARE = 0.002
"""A region with less of the time than this is too small to extrapolate."""

Figures = dict[str, Any]


@dataclass(frozen=True)
class AdviceOptions:
    efficiency: float = 0.7
    """The least efficiency worth paying for."""
    ranks: tuple[int, ...] = ()
    """The counts that the user has in mind."""
    runs: int | None = None
    """The runs of a planned campaign."""
    machine: int | None = None
    """The size of a machine to fill with instances."""
    smallest: int | None = None
    """The smallest instance that the problem fits in; by default, the smallest measured."""
    deadline: float | None = None
    """The seconds within which an instance must finish."""

    def __post_init__(self) -> None:
        if not 0 < self.efficiency <= 1:
            raise PerfkitError(f"An efficiency of {self.efficiency:g} is not above 0 and up to 1.")
        for name in ("runs", "machine", "smallest", "deadline"):
            if (value := getattr(self, name)) is not None and not 0 < value <= MOST_RANKS:
                raise PerfkitError(
                    f"{name} cannot be {value!r}. Give a number above 0 and up to {MOST_RANKS:,}."
                )
        if self.machine is None and (self.smallest or self.deadline):
            raise PerfkitError("A smallest size and a deadline need a machine. Give --machine N.")
        if self.machine and self.smallest and self.smallest > self.machine:
            raise PerfkitError(
                f"An instance of {self.smallest:,} does not fit a machine of {self.machine:,}. "
                "Lower --smallest or raise --machine."
            )


@dataclass(frozen=True)
class Adviser:
    """Answers for one series, as figures by topic."""

    model: Model
    baseline: int
    baseline_seconds: float
    regions: Mapping[str, Model]
    """Of each region's own time."""
    allocation: Allocation

    def advise(self, asked: AdviceOptions) -> Iterator[tuple[str, Figures]]:
        largest = int(self.model.ranks[-1])
        horizon = max([HORIZON * largest, *asked.ranks])
        yield "efficient", (efficient := self._efficient(asked.efficiency, horizon))
        advised = efficient["ranks"]
        if not self.model.weak:
            yield "fastest", (fastest := self._fastest(horizon))
            advised = min(advised, fastest["ranks"] or advised)
        for ranks in asked.ranks or [advised]:
            if asked.runs:
                yield "campaign", self._campaign(asked.runs, ranks)
        if dominant := self._dominant(max(asked.ranks, default=16 * largest)):
            yield "dominant", dominant
        if self.allocation.one_node:
            yield "one_node", {}
        if asked.machine:
            limits = asked.machine, asked.smallest, asked.deadline
            yield "instance_size", instance_size(self.model, self.allocation.startup, *limits)

    def _efficient(self, least: float, horizon: int) -> Figures:
        def keeps(ranks: int) -> bool:
            return ranks <= self.baseline or self._efficiency(ranks) >= least - 1e-9

        counts = self._counts(horizon)
        ranks = next(filter(keeps, reversed(counts)))
        if limited := ranks < horizon:
            ranks = _last(keeps, ranks, counts[counts.index(ranks) + 1])
        else:
            ranks = next(filter(keeps, reversed(self._counts(int(self.model.ranks[-1])))))
        return self._at(ranks) | {"limited": limited, "least": least, "baseline": self.baseline}

    def _fastest(self, horizon: int) -> Figures:
        at, counts, largest = self.model.at, self._counts(horizon), int(self.model.ranks[-1])
        index = counts.index(min(counts, key=at))
        if counts[index] == horizon:
            saving = 1 - at(4 * largest) / at(largest)
            return {"ranks": None, "largest": largest, "further": 4 * largest, "saving": saving}
        sides = pairwise(counts[max(index - 1, 0) : index + 2])
        turns = (_last(lambda p: at(p) < at(p - 1), *side) for side in sides)
        return self._at(min(counts[index], *turns, key=at)) | {"largest": largest}

    def _campaign(self, runs: int, ranks: int) -> Figures:
        costs = (runs * self.allocation.core_hours(ranks, s) for s in self.model.predict(ranks))
        figures = dict(zip(("core_hours", "low", "high"), costs, strict=True))
        return {"runs": runs, "ranks": ranks, **figures, "startup": self.allocation.startup}

    def _dominant(self, ranks: int) -> Figures | None:
        """The region that will take the most time, if another does now and there is no doubt."""
        largest = int(self.model.ranks[-1])
        if ranks <= largest or not self.regions:
            return None
        now, then = (
            {name: model.at(count) for name, model in self.regions.items()}
            for count in (largest, ranks)
        )
        whole = sum(now.values())
        # The steepest of many tiny regions is mostly noise, so choose by the intervals' low ends.
        seen = [name for name in now if now[name] >= LEAST_SHARE * whole]
        least = {name: _at_least(self.regions[name], ranks) for name in seen}
        leader = max(now, key=now.__getitem__)
        region = max(least, key=least.__getitem__, default=leader)
        if region == leader or least[region] <= then[leader]:
            return None
        shares = {
            "share_now": now[region] / whole,
            "share": then[region] / sum(map(then.__getitem__, seen)),
        }
        return {"region": region, "ranks": ranks, **shares, "largest": largest}

    def _efficiency(self, ranks: int) -> Any:
        base, model = (self.baseline, self.baseline_seconds), self.model
        return efficiency(*base, ranks, model.at(ranks), model.weak)

    def _at(self, ranks: int) -> Figures:
        time = self.model.predict(ranks)._asdict()
        return {"ranks": ranks, **time, "efficiency": self._efficiency(ranks)}

    def _counts(self, last: int) -> list[int]:
        """Counts up to `last`, between which the time has at most one turn, and no step."""
        model, step = self.model, self.model.curve.step
        doublings = (int(model.ranks[0]) << k for k in range(last.bit_length()))
        counts = {*map(int, model.ranks), *doublings, *([step.after + 1] if step else [])}
        return [*sorted(count for count in counts if count < last), last]


def _last(holds: Callable[[int], bool], good: int, bad: int) -> int:
    """By bisection, the last count from `good` on for which a condition holds."""
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if holds(middle) else (good, middle)
    return good


def _at_least(model: Model, ranks: int) -> float:
    """Among many regions, some steep law fits three points by chance: so go by their growth too."""
    low = model.predict(ranks).low
    if len(model.ranks) > FEWEST_POINTS:
        return low
    growth = math.log(model.seconds[-1] / model.seconds[0], model.ranks[-1] / model.ranks[0])
    return min(low, model.seconds[-1] * math.pow(ranks / model.ranks[-1], max(growth, 0)))
