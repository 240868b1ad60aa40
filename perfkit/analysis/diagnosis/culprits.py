"""Finds the functions that hold an excess of time, among sampled stacks.

A function scores by its excess, times the share of its time that is excess. So a caller that adds
only well-behaved time scores less than its callee. From the best, the search goes down while one
callee holds much of that excess, and then up to the outermost caller that scales as badly. What it
names is taken out, and it searches again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from math import sqrt
from typing import Any, NamedTuple

from perfkit.analysis.breakdown.stacks import Frame
from perfkit.analysis.diagnosis.excess import (
    Chain,
    Chains,
    Excess,
    Total,
    by_chain,
    holding,
    members,
    summed,
    totals,
    usual_callers,
)
from perfkit.store.schema import NOT_SAMPLED, Activity

SIGMAS = 3  # of sampling noise, which an excess must pass
DESCENT = 0.4  # of the best function's excess, which a callee must hold to be named in its place
KEPT = 0.5  # of a function's excess, which its callers must have too
TRUNK = 0.9  # of the run: a function with this much, like `main`, is named only for its own code
AS_BAD = 0.8  # of the largest share that excess has in any caller's time
REPLACED = 0.8  # of a function's time, in callees that the baseline lacks
WIDEST = 10  # times a function's time: a caller with more says little about it
MOST_CULPRITS = 4
ENTRIES = ("main", "MAIN__", "<module>")


class Culprit(NamedTuple):
    total: Total
    callers: list[Frame]
    """Those through which most of its time comes, nearest first."""
    under: str
    """The one of them that the loss belongs to."""
    beside: str
    """A function apart from these that holds most of the other work, and scales well."""


def trunk_of(stacks: Sequence[Any]) -> set[Frame]:
    seconds: dict[Frame, float] = defaultdict(float)
    whole = 0
    for stack in stacks:
        own = stack.seconds * (stack.category != "overhead")
        whole += own * bool(stack.chain)
        for frame in set(stack.chain):
            seconds[frame] += own
    entries = {frame for frame in seconds if frame[0] in ENTRIES}
    return entries | {frame for frame, spent in seconds.items() if spent >= TRUNK * whole > 0}


def culprits(parts: Iterable[Excess], trunk: set[Frame], least: float) -> list[Culprit]:
    """Those whose excess is over `least` seconds, and more than noise."""
    search = _Search(by_chain(parts), trunk, least)
    found: list[Culprit] = []
    while len(found) < MOST_CULPRITS and (best := search.best()):
        found.append(search.take(best))
    return found


class _Search:
    def __init__(self, chains: Chains, trunk: set[Frame], least: float) -> None:
        self.chains, self.trunk, self.least = chains, trunk, least
        self.whole = sum(own.seconds for own in chains.values())
        self.at_first = {one.function: one for one in totals(chains, members)}
        self.left = dict(self.at_first)
        """Each function with all that it calls, less what has been named."""
        self.only_own = set(trunk)
        """The trunk, and the callers of what has been named."""

    def best(self) -> Total | None:
        found = [one for one in self.left.values() if one.function not in self.only_own]
        found += totals(self.chains, lambda chain: self.only_own.intersection(chain[-1:]))
        ranked = sorted(filter(self._is_clear, found), key=lambda t: -(t.excess**2) / t.seconds)
        return next((one for one in ranked if not self._replaces(one)), None)

    def take(self, best: Total) -> Culprit:
        inside = holding(self.chains, best.function)
        if best.function in self.only_own:
            inside = {chain: own for chain, own in inside.items() if chain[-1] == best.function}
        function = self._descent(best, inside)
        function, inside = self._as_at_baseline(function, holding(inside, function))
        for chain in inside:
            del self.chains[chain]
        for taken in totals(inside, members):
            self.left[taken.function] = self.left[taken.function].without(taken)
        total, callers = summed(inside, function), usual_callers(inside, function)
        self.only_own.update(callers)
        under, beside = self._under(total, callers), self._beside({function, *callers})
        return Culprit(total, callers, under[0], beside[0])

    def _is_clear(self, found: Total) -> bool:
        """The total is timed, so a function that is nearly all of it is known better."""
        unknown = max(0.25, 1 - found.seconds / self.whole) if self.whole else 0
        return found.excess > max(self.least, SIGMAS * sqrt(found.variance * unknown))

    def _replaces(self, found: Total) -> bool:
        """Whether it takes the place of other code, as a parallel FFT does that of a serial one.

        Its usual callers then lose much less than it seems to. Or it is only a new way into code
        that the baseline runs too, as a worker's loop is.
        """
        if found.excess > (SIGMAS + 1) * sqrt(found.variance) and not found.is_new:
            return False
        inside = holding(self.chains, found.function)
        callees = totals(inside, partial(_callee, function=found.function))
        old = sum(one.seconds for one in callees if not self.at_first[one.function].is_new)
        if found.is_new and old > found.seconds / 2:
            return True
        callers = usual_callers(inside, found.function)
        return any(self.left[caller].excess < KEPT * found.excess for caller in callers)

    def _descent(self, best: Total, inside: Chains) -> Frame:
        at = best.function
        while callees := totals(inside, partial(_callee, function=at)):
            callee = max(callees, key=lambda found: found.excess)
            if not (self._is_clear(callee) and DESCENT < callee.excess / best.excess < 1 / KEPT):
                break
            inside = {c: own for c, own in inside.items() if callee.function in _callee(c, at)}
            at = callee.function
        return at

    def _as_at_baseline(self, function: Frame, inside: Chains) -> tuple[Frame, Chains]:
        """A function that the baseline lacks gives way to a caller of little but such code.

        That caller's excess is net of whatever the baseline runs instead.
        """
        own, callers = summed(inside, function), usual_callers(inside, function)
        caller = next((one for one in callers if not self.at_first[one].is_new), None)
        if own.is_new and caller and caller not in self.only_own:
            wider = holding(holding(self.chains, self._under(own, callers)), caller)
            total = summed(wider, caller) if wider else Total()
            callees = totals(wider, partial(_callee, function=caller))
            new = sum(one.seconds for one in callees if self.at_first[one.function].is_new)
            if self._is_clear(total) and new > REPLACED * total.seconds:
                return caller, wider
        return function, inside

    def _under(self, named: Total, callers: list[Frame]) -> Frame:
        """The outermost that scales about as badly as any; or else the nearest."""
        callers = list(filter(_is_telling, callers))
        losing = [self.at_first[caller] for caller in callers if caller not in self.trunk]
        losing = [one for one in losing if one.seconds < WIDEST * named.seconds]
        losing = [one for one in losing if not one.is_new] or losing
        shares = {one.function: one.excess / one.seconds for one in losing if one.excess > 0}
        as_bad = [one for one, share in shares.items() if share >= AS_BAD * max(shares.values())]
        return [*as_bad[::-1], *callers, ("", "")][0]

    def _beside(self, path: set[Frame]) -> Frame:
        """If the function at the end of `path` is set-up, this is the program's loop."""
        apart = totals(self.chains, lambda chain: [f for f in chain if f not in path][:1])
        half = sum(own.seconds for chain, own in self.chains.items() if chain) / 2
        most = (one for one in apart if one.seconds > half and one.excess < one.seconds / 2)
        return next(filter(_is_telling, (one.function for one in most)), ("", ""))


def _is_telling(function: Frame) -> bool:
    """Not an entry point, nor a wrapper from Cython or a Python decorator."""
    name = function[0]
    return name not in ENTRIES and ".<locals>." not in name and not name.startswith("__pyx")


def _callee(chain: Chain, function: Frame) -> Chain:
    """After its innermost call, so that a search through recursion ends."""
    return chain[len(chain) - chain[::-1].index(function) :][:1]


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


def unseen_as_now(before: Sequence[Any], now: Sequence[Any]) -> Iterator[Any]:
    """The baseline's time without samples, shared among the stacks that each region has `now`.

    Otherwise a brief function would seem to have taken no time there.
    """
    by_region = defaultdict(list)
    for stack in now:
        by_region[stack.region].append(stack)
    for stack in (stack for stack in before if stack.frames[-1][0] == NOT_SAMPLED):
        if seconds := sum(later.seconds for later in by_region[stack.region]):
            yield from (_scaled(one, stack.seconds / seconds) for one in by_region[stack.region])


def _scaled(stack: Any, factor: float) -> Any:
    amounts = {name: getattr(stack, name) * factor for name in ("seconds", "slowest_seconds")}
    return stack._replace(**amounts, variance=stack.variance * factor**2)
