"""Sampled seconds beyond a reference, summed by call chain and by function."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from perfkit.analysis.breakdown.functions import is_basic
from perfkit.analysis.breakdown.stacks import Frame

NEW = 0.1  # of its time: a function that took less at the baseline did not really run there

Chain = tuple[Frame, ...]


class Excess(NamedTuple):
    """A stack's seconds, and what they are set against. One of the two is usually zero."""

    stack: Any
    seconds: float
    reference: float
    variance: float
    baseline: float = 0
    """Its seconds at the baseline, where `reference` comes from those."""


@dataclass
class Total:
    function: Frame = ("", "")
    seconds: float = 0
    reference: float = 0
    variance: float = 0
    baseline: float = 0
    parts: list[Excess] = field(default_factory=list)

    @classmethod
    def of(cls, parts: list[Excess], function: Frame = ("", "")) -> "Total":
        seconds, reference, variance, baseline = map(sum, [*zip(*parts, strict=True)][1:])
        return cls(function, seconds, reference, variance, baseline, parts)

    @property
    def excess(self) -> float:
        return self.seconds - self.reference

    @property
    def is_new(self) -> bool:
        return self.baseline < NEW * self.seconds

    def without(self, other: "Total") -> "Total":
        return Total(
            self.function,
            self.seconds - other.seconds,
            self.reference - other.reference,
            max(0, self.variance - other.variance),
            self.baseline - other.baseline,
        )

    def mostly(self, attribute: str) -> Any:
        """The region or activity with most of its excess."""
        excess: dict[Any, float] = defaultdict(float)
        for part in self.parts:
            excess[getattr(part.stack, attribute)] += part.seconds - part.reference
        return max(excess, key=excess.__getitem__)

    def basic_callee(self) -> Frame:
        """The basic library, such as BLAS, with over half of its time; and the call, if one has."""
        calls: dict[Frame, float] = defaultdict(float)
        for part in self.parts:
            frames = part.stack.frames
            own = max((at for at, frame in enumerate(frames) if not is_basic(*frame)), default=0)
            for name, library in frames[own + 1 : own + 2]:
                calls[name, library] += part.seconds
                calls["", library] += part.seconds
        most = (call for call, seconds in calls.items() if seconds > self.seconds / 2)
        return max(most, default=("", ""))


Chains = dict[Chain, Total]


def by_chain(parts: Iterable[Excess]) -> Chains:
    chains = defaultdict(list)
    for part in parts:
        chains[part.stack.chain].append(part)
    return {chain: Total.of(own) for chain, own in chains.items()}


def members(chain: Chain) -> Iterable[Frame]:
    """Innermost first, so that of two functions with the same score the callee is named."""
    return dict.fromkeys(chain[::-1])


def totals(chains: Chains, functions_of: Callable[[Chain], Iterable[Frame]]) -> list[Total]:
    holders = defaultdict(list)
    for number, chain in enumerate(chains):
        for function in functions_of(chain):
            holders[function].append(number)
    amounts = np.array([(t.seconds, t.reference, t.variance, t.baseline) for t in chains.values()])
    return [Total(function, *amounts[own].sum(0).tolist()) for function, own in holders.items()]


def holding(chains: Chains, function: Frame) -> Chains:
    return {chain: own for chain, own in chains.items() if function in chain}


def summed(chains: Chains, function: Frame) -> Total:
    return Total.of([part for own in chains.values() for part in own.parts], function)


def usual_callers(chains: Chains, function: Frame) -> list[Frame]:
    """Those through which over half of its time in `chains` comes, nearest first."""
    half = sum(own.seconds for own in chains.values()) / 2
    above = totals(chains, lambda chain: members(chain[: chain.index(function)]))
    usual = {caller.function for caller in above if caller.seconds > half}
    longest = max(chains, key=lambda chain: chains[chain].seconds)
    return [frame for frame in members(longest[: longest.index(function)]) if frame in usual]
