"""Finds the functions that hold an excess of time, among sampled stacks.

A function scores by its excess, times the share of its time that is excess. So a caller that adds
only well-behaved time scores less than its callee. From the best, the search goes down while one
callee holds much of that excess. What it names is taken out, and it searches again.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from perfkit.analysis.breakdown.functions import is_basic
from perfkit.analysis.breakdown.stacks import Frame
from perfkit.store.schema import Activity

SIGMAS = 3  # of sampling noise, which an excess must pass
DESCENT = 0.4  # of the best function's excess, which a callee must hold to be named in its place
KEPT = 0.5  # of a function's excess, which its callers must have too
TRUNK = 0.9  # of the run: a function with this much, like `main`, is named only for its own code
NEW = 0.1  # of its time: a function that would ideally take more also ran at the baseline
MOST_CULPRITS = 4

Chain = tuple[Frame, ...]


class Excess(NamedTuple):
    """A stack's seconds, and what they are set against. One of the two is usually zero."""

    stack: Any
    seconds: float
    reference: float
    variance: float


@dataclass
class Culprit:
    function: Frame = ("", "")
    seconds: float = 0
    reference: float = 0
    variance: float = 0
    under: str = ""
    """A caller that holds a larger part of the loss, or else its usual caller."""
    parts: list[Excess] = field(default_factory=list)

    @property
    def excess(self) -> float:
        return self.seconds - self.reference

    def add(self, other: "Culprit | Excess") -> None:
        self.seconds += other.seconds
        self.reference += other.reference
        self.variance += other.variance

    def without(self, other: "Culprit") -> "Culprit":
        seconds, reference = self.seconds - other.seconds, self.reference - other.reference
        return Culprit(self.function, seconds, reference, max(0, self.variance - other.variance))

    def mostly(self, attribute: str) -> Any:
        """The region or activity with most of its excess."""
        excess: Counter[Any] = Counter()
        for part in self.parts:
            excess[getattr(part.stack, attribute)] += part.seconds - part.reference  # type: ignore[assignment]
        return max(excess, key=excess.__getitem__)

    def basic_callee(self) -> str:
        """The call into a basic library, such as BLAS or libc, that takes over half of its time."""
        seconds: dict[str, float] = defaultdict(float)
        for part in self.parts:
            frames = part.stack.frames
            own = max((at for at, frame in enumerate(frames) if not is_basic(*frame)), default=0)
            seconds[frames[own + 1][0] if frames[own + 1 :] else ""] += part.seconds
        name = max(seconds, key=seconds.__getitem__)
        return name if seconds[name] > self.seconds / 2 else ""


def trunk_of(stacks: Sequence[Any]) -> set[Frame]:
    seconds: dict[Frame, float] = defaultdict(float)
    whole = 0
    for stack in stacks:
        whole += stack.seconds * bool(stack.chain)
        for frame in set(stack.chain):
            seconds[frame] += stack.seconds
    entries = {frame for frame in seconds if frame[0] in ("main", "MAIN__", "<module>")}
    return entries | {frame for frame, spent in seconds.items() if spent >= TRUNK * whole}


def culprits(parts: Iterable[Excess], trunk: set[Frame], least: float) -> Iterator[Culprit]:
    """Those whose excess is over `least` seconds, and more than noise."""
    chains: dict[Chain, Culprit] = defaultdict(Culprit)
    for part in parts:
        own = chains[part.stack.chain]
        own.add(part)
        own.parts.append(part)
    whole = sum(own.seconds for own in chains.values())

    def is_clear(found: Culprit) -> bool:
        """The total is timed, so a function that is nearly all of it is known better."""
        noise = sqrt(found.variance * max(0.25, 1 - found.seconds / whole)) if whole else 0
        return found.excess > max(least, SIGMAS * noise)

    inclusive = {one.function: one for one in _totals(chains, _members)}
    for _ in range(MOST_CULPRITS):
        totals = [one for one in inclusive.values() if one.function not in trunk]
        totals += _totals(chains, lambda chain: trunk.intersection(chain[-1:]))
        ranked = sorted(filter(is_clear, totals), key=lambda one: -(one.excess**2) / one.seconds)
        net = {one.function: one.excess for one in inclusive.values()}
        if not (best := next((one for one in ranked if not _replaces(one, chains, net)), None)):
            return
        named = best
        inside = _holding(chains, best.function, best.function in trunk)
        while callees := _totals(inside, lambda chain, at=named.function: _callee(chain, at)):
            callee = max(callees, key=lambda found: found.excess)
            if not (is_clear(callee) and DESCENT < callee.excess / best.excess < 1 / KEPT):
                break
            inside = {
                c: own for c, own in inside.items() if callee.function in _callee(c, named.function)
            }
            named = callee
        named.parts = [part for own in inside.values() for part in own.parts]
        if named.excess < 0.8 * best.excess:
            named.under = best.function[0]
        else:
            callers = _totals(
                inside, lambda chain, at=named.function: chain[: chain.index(at)][-1:]
            )
            named.under = max(callers, key=lambda found: found.seconds, default=Culprit()).function[
                0
            ]
        for chain in inside:
            del chains[chain]
        for taken in _totals(inside, _members):
            inclusive[taken.function] = inclusive[taken.function].without(taken)
        yield named


def with_threads_in_waits(stacks: Sequence[Any]) -> list[Any]:
    """The main thread's stacks. While it waits for others, theirs stand in its place."""
    main = [stack for stack in stacks if not stack.concurrent]
    others = [
        s
        for s in stacks
        if s.concurrent and s.activity in (Activity.NATIVE, Activity.PYTHON, Activity.IO)
    ]
    waits = [stack for stack in main if stack.activity in (Activity.WAITING, Activity.BLOCKED)]
    waiting, working = (sum(stack.seconds for stack in own) for own in (waits, others))
    if not (seconds := min(waiting, working)):
        return main
    longest = max(waits, key=lambda stack: stack.seconds)
    standing_in = (s._replace(region=longest.region, category=longest.category) for s in others)
    return [
        *(stack for stack in main if stack.activity not in (Activity.WAITING, Activity.BLOCKED)),
        *(_scaled(stack, 1 - seconds / waiting) for stack in waits),
        *(_scaled(stack, seconds / working) for stack in standing_in),
    ]


def _replaces(found: Culprit, chains: dict[Chain, Culprit], net: dict[Frame, float]) -> bool:
    """Whether it takes the place of other code, as a parallel FFT does that of a serial one.

    Its usual callers then lose much less than it seems to.
    """
    inside = _holding(chains, found.function, only_own=False)
    at_baseline = (p.reference for own in inside.values() for p in own.parts if not p.seconds)
    is_beyond_doubt = found.excess > (SIGMAS + 1) * sqrt(found.variance)
    if is_beyond_doubt and sum(at_baseline) > NEW * found.seconds:
        return False
    callers = _totals(inside, lambda chain: _members(chain[: chain.index(found.function)]))
    usual = (caller for caller in callers if caller.seconds > found.seconds / 2)
    return any(net[caller.function] < KEPT * found.excess for caller in usual)


def _scaled(stack: Any, factor: float) -> Any:
    amounts = {name: getattr(stack, name) * factor for name in ("seconds", "slowest_seconds")}
    return stack._replace(**amounts, variance=stack.variance * factor**2)


def _totals(chains: dict[Chain, Culprit], functions_of: Any) -> list[Culprit]:
    holders = defaultdict(list)
    for number, chain in enumerate(chains):
        for function in functions_of(chain):
            holders[function].append(number)
    amounts = np.array([(own.seconds, own.reference, own.variance) for own in chains.values()])
    return [Culprit(function, *amounts[own].sum(0).tolist()) for function, own in holders.items()]


def _members(chain: Chain) -> Iterable[Frame]:
    """Innermost first, so that of two functions with the same score the callee is named."""
    return dict.fromkeys(chain[::-1])


def _holding(chains: dict[Chain, Culprit], function: Frame, only_own: bool) -> dict[Chain, Culprit]:
    return {c: own for c, own in chains.items() if function in (c[-1:] if only_own else c)}


def _callee(chain: Chain, function: Frame) -> Chain:
    """After its innermost call, so that a search through recursion ends."""
    return chain[len(chain) - chain[::-1].index(function) :][:1]
