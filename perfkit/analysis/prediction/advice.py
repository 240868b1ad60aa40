"""Decisions drawn from a model: how many ranks to ask for, and what they will cost."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from perfkit.analysis.models.model import FEWEST_POINTS, Model, Prediction
from perfkit.analysis.prediction.costs import Allocation
from perfkit.analysis.scaling.tables import cost_column
from perfkit.errors import PerfkitError
from perfkit.units import cost_unit, number, percent, plural, short_path

MOST_RANKS = 2**31 - 1
HORIZON = 64
"""Advice looks no further than this many times the largest measured count, unless asked to."""
LEAST_SHARE = 0.002
"""A region with less of the time than this is too small to extrapolate."""


@dataclass(frozen=True)
class Questions:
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


class Advice(NamedTuple):
    topic: str
    sentence: str
    figures: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Advice {self.topic!r}: {self.sentence}>"


@dataclass(frozen=True)
class Adviser:
    """Answers for one series."""

    model: Model
    unit: str
    regions: Mapping[str, Model]
    """Of each region's own time."""
    allocation: Allocation

    def advise(self, asked: Questions) -> Iterator[Advice]:
        horizon = max([int(HORIZON * self.model.ranks[-1]), *asked.ranks])
        efficient = self.efficient(asked.efficiency, horizon)
        yield efficient
        advised = efficient.figures["ranks"]
        if not self.model.weak:
            yield (fastest := self.fastest(horizon))
            advised = min(advised, fastest.figures["ranks"] or advised)
        if asked.runs:
            for ranks in asked.ranks or [advised]:
                yield self.campaign(asked.runs, ranks)
        yield from self.dominant(max(asked.ranks, default=int(16 * self.model.ranks[-1])))
        if self.allocation.one_node:
            sentence = (
                "Every point ran on one node, so predictions know nothing of the network. "
                "A run on two nodes would help most."
            )
            yield Advice("one_node", sentence, {})

    def efficient(self, least: float, horizon: int) -> Advice:
        def keeps(ranks: int) -> bool:
            return self.model.efficiency(ranks) >= least - 1e-9

        counts = self._counts(horizon)
        ranks = next(filter(keeps, reversed(counts)))
        kept = f"{percent(least)} efficiency against {plural(counts[0], self.unit)}"
        if ranks == horizon:
            ranks = next(filter(keeps, reversed(self._counts(int(self.model.ranks[-1])))))
            sentence = (
                f"No end to {kept} is in sight; the largest count that is known to keep it is "
                f"{self.at(ranks)}."
            )
            return Advice("efficient", sentence, self.figures(ranks, limited=False))
        ranks = _last(keeps, ranks, counts[counts.index(ranks) + 1])
        sentence = f"The largest count that keeps {kept} is {self.at(ranks)}."
        if ranks == counts[0]:
            sentence = f"No larger count keeps {kept}."
        return Advice("efficient", sentence, self.figures(ranks, limited=True))

    def fastest(self, horizon: int) -> Advice:
        at, counts = self.model.at, self._counts(horizon)
        index = counts.index(min(counts, key=at))
        if counts[index] == horizon:
            largest = int(self.model.ranks[-1])
            sentence = (
                f"No fastest count is in sight: going from {largest:,} to "
                f"{plural(4 * largest, self.unit)} is predicted to save "
                f"{percent(1 - at(4 * largest) / at(largest))} of the time."
            )
            return Advice("fastest", sentence, {"ranks": None})
        sides = pairwise(counts[max(index - 1, 0) : index + 2])
        turns = (_last(lambda p: at(p) < at(p - 1), *side) for side in sides)
        ranks = min(counts[index], *turns, key=at)
        reach = ranks / self.model.ranks[-1]
        ending = "; more are no faster"
        if reach >= 2:
            ending = f", if the model holds to {reach:.0f} times the largest count that was run"
        sentence = f"The fastest count is {self.at(ranks)}{ending}."
        return Advice("fastest", sentence, self.figures(ranks))

    def campaign(self, runs: int, ranks: int) -> Advice:
        times = self.model.predict(ranks)
        cost, low, high = (runs * self.allocation.core_hours(ranks, seconds) for seconds in times)
        sentence = (
            f"{plural(runs, 'runs')} on {plural(ranks, self.unit)} would cost {number(cost)} "
            f"{cost_unit(self.unit)} ({number(low)} to {number(high)})"
            + (", startup included." if self.allocation.startup else ".")
        )
        figures = {
            "runs": runs,
            "ranks": ranks,
            cost_column(self.unit): cost,
            "low": low,
            "high": high,
        }
        return Advice("campaign", sentence, figures)

    def dominant(self, ranks: int) -> Iterator[Advice]:
        """The region that will take the most time, if another does now and there is no doubt."""
        largest = int(self.model.ranks[-1])
        if ranks <= largest or not self.regions:
            return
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
        if region != leader and least[region] > then[leader]:
            then = {name: then[name] for name in seen}
            shares = now[region] / whole, then[region] / sum(then.values())
            sentence = (
                f"Region '{short_path(region)}' takes {percent(shares[0])} of the time on "
                f"{plural(largest, self.unit)}, but is predicted to be the largest on {ranks:,}, "
                f"with {percent(shares[1])}."
            )
            figures = {"region": region, "ranks": ranks, "share_now": shares[0], "share": shares[1]}
            yield Advice("dominant", sentence, figures)

    def wall(self, ranks: int) -> Prediction:
        startup, (seconds, low, high) = self.allocation.startup, self.model.predict(ranks)
        return Prediction(seconds + startup, low + startup, high + startup)

    def at(self, ranks: int) -> str:
        seconds, low, high = map(number, self.model.predict(ranks))
        return f"{plural(ranks, self.unit)} (predicted {seconds} s, {low} to {high})"

    def figures(self, ranks: int, **more: Any) -> dict[str, Any]:
        time = self.model.predict(ranks)._asdict()
        return {"ranks": ranks, **time, "efficiency": self.model.efficiency(ranks), **more}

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
