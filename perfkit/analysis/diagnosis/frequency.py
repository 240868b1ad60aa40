"""Tells a cost that occurs once from one in every step, which a longer run would multiply."""

from collections.abc import Iterable, Sequence
from math import inf, isclose, isnan, nan
from typing import Any

import numpy as np
import pandas as pd

from perfkit.analysis.breakdown.functions import is_automatic
from perfkit.analysis.diagnosis.excess import Total, by_chain
from perfkit.frames import by_series, rows
from perfkit.store.schema import UNMARKED

FEWEST_CALLS = 10
"""With fewer MPI calls than this, a trace shows no steps."""
OVER = 0.8  # of a function's excess


def with_frequency(
    losses: pd.DataFrame, regions: pd.DataFrame, stretches: pd.DataFrame
) -> pd.DataFrame:
    """Add `occurs`: `once`, `repeatedly`, or null where neither call counts nor a trace show it.

    `regions` are those of the losses' points. For unmarked code that occurs once, `once_seconds`
    is its longest stretch and `once_before` the MPI call that follows.
    """
    regions_of, traced = by_series(regions), dict(list(stretches.groupby("series")))
    found = []
    for loss in rows(losses):
        own = regions_of[loss.series]
        if loss.sign in ("uneven", "unscaled") and loss.region == UNMARKED and not loss.is_rest:
            found.append(_by_trace(loss, own, traced.get(loss.series, stretches[:0])))
        else:
            found.append((_by_calls(loss, own), nan, None))
    return losses.join(pd.DataFrame(found, columns=["occurs", "once_seconds", "once_before"]))


def precedes_most_work(culprit: Total, stacks: Sequence[Any]) -> bool:
    """Whether most of the rest of the run comes after a function's excess, as it does after set-up.

    `stacks` are those of its point. A routine that set-up shares with the steps is judged by the
    callers through which the excess comes.
    """
    chains = by_chain(culprit.parts).values()
    ends = [(_last_seen(p.stack for p in c.parts if p.seconds), c.excess) for c in chains]
    times, excess = np.array(sorted(end for end in ends if end[1] > 0)).reshape(-1, 2).T
    if not excess.size:
        return False
    after = _last_seen(stacks) - float(times[np.argmax(excess.cumsum() > OVER * excess.sum())])
    whole = sum(s.seconds for s in stacks if not is_automatic(s))
    return bool(after > max((whole - culprit.seconds) / 2, whole / 10))


def _last_seen(stacks: Iterable[Any]) -> float:
    """Infinite where that is not known."""
    return max((stack.last_seen for stack in stacks if not isnan(stack.last_seen)), default=inf)


def _by_calls(loss: Any, regions: Sequence[Any]) -> str | None:
    repeated = [r.region for r in regions if r.calls > 1 and r.category != "startup"]
    if loss.sign == "calls":
        return "repeatedly" if loss.calls > 1 else "once"
    region = next((region for region in regions if region.region == loss.region), None)
    if region is None or loss.region == UNMARKED:
        return None
    if "import" in loss.region.split("/"):  # a call is one module's only import
        return "once"
    if region.calls > 1:
        return "repeatedly"
    once = isclose(region.calls, 1) or isclose(region.calls * region.ranks, 1)
    # A region that is entered once may hold the loop itself, unless the loop shows elsewhere.
    inside = [path.startswith(f"{loss.region}/") for path in repeated]
    return "once" if once and inside and not any(inside) else None


def _by_trace(loss: Any, regions: Sequence[Any], ranks: pd.DataFrame) -> tuple[Any, float, Any]:
    ranks = ranks[ranks["rank"] == loss.rank] if loss.sign == "uneven" else ranks
    work = sum(r.self_mean for r in regions if r.category not in ("startup", "communication"))
    unmarked = sum(region.self_mean for region in regions if region.region == UNMARKED)
    if len(ranks) and ranks["calls"].min() >= FEWEST_CALLS and unmarked > 0.8 * work:
        longest = min(ranks["longest"].mean(), loss.spent)
        # A trace does not name functions: a stretch is taken for one only if it lasts as long.
        is_its_own = not loss.culprit or isclose(ranks["longest"].mean(), loss.spent, rel_tol=0.2)
        if longest > loss.spent / 2 and is_its_own:
            return "once", longest, ranks["function"].mode()[0]
        if longest < loss.spent / 10 and ranks["total"].mean() > 0.8 * loss.spent:
            return "repeatedly", nan, None
    return None, nan, None


def longest_stretches(events: pd.DataFrame) -> pd.DataFrame:
    """For each rank of a trace: its `longest` work between MPI calls, and the call that ends it."""
    work = events.dropna(subset="work").groupby("rank")["work"]
    ranks = pd.DataFrame({"longest": work.max(), "total": work.sum(), "calls": work.size()})
    return ranks.assign(function=events["function"][work.idxmax()].to_numpy()).reset_index()


def slow_step(steps: pd.DataFrame) -> pd.DataFrame:
    """The one step of a run, if any, that takes a tenth of all their time more than is `usual`."""
    seconds = steps[steps["steps"] == 1].groupby("step")["seconds"].max()
    table = seconds.reset_index().assign(usual=seconds.median())
    slow: pd.DataFrame = table[table["seconds"] - table["usual"] > 0.1 * seconds.sum()]
    return slow if len(slow) == 1 and len(table) >= 3 else slow[:0]
