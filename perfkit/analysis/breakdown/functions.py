"""Time by sampled function: at each point, by activity, and as a call tree."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from perfkit.analysis.breakdown.stacks import Frame, Frames
from perfkit.analysis.scaling.points import POINT, successful
from perfkit.frames import by_series, rows
from perfkit.store.schema import NOT_SAMPLED, OPENMP_WAIT, TRANSPORTS, UNMARKED, Activity

# What programs call, and their developers do not change: runtimes and numerical building blocks.
_BASIC_PACKAGES = r"python\d[\d.]*t?|numpy|scipy|pandas|jax|jaxlib|mpi4py|h5py"
_BASIC_LIBRARIES = (
    r"c|m|mvec|pthread|rt|dl|z|stdc\+\+|c\+\+|gcc_s|gfortran|quadmath|ifcore\w*|imf|svml|ffi|gomp"
    r"|i?omp5?|\w*blas\w*|blis|\w*lapack\w*|mkl\w*|sci_\w*|fftw\w*|hdf5\w*|jax\w*"
    r"|torch\w*|c10\w*"
    r"|mpi\w*|open-pal|open-rte|pmix|hwloc|uc[mpst]|fabric"
)
_IS_BASIC_LIBRARY = re.compile(
    rf"(MPI|python|unknown code|)|({_BASIC_PACKAGES})/.*"
    rf"|(lib({_BASIC_LIBRARIES})|ld|linux-vdso|MPI|mca_\w+)[-.].*|_\w+[-.].*so"
).fullmatch
_IS_BASIC_NAME = re.compile(
    r"\(.*\)|(std|__gnu_cxx)::.*|_*(mem|str)[a-z]{3}\w*(sse|avx)\w*|__(pyx_[^p]|Pyx).*"
    r"|(.*\.)?<(\w+comp|genexpr)>"
).fullmatch
_SAMPLED_REGIONS = (*TRANSPORTS, "MPI-IO", "POSIX-IO", OPENMP_WAIT, UNMARKED)
_AUTOMATIC = {"import", "compile", "interpreter"}
_FRAMES = ["functions", "libraries"]
LONGEST_TICK, CALL_STEP = 0.01, 0.001  # seconds that one sample stands for
TYPICAL, MOST_TYPICAL = 0.05, 5
SMALLEST_NODE = 0.002  # of a call tree's time


@lru_cache(maxsize=1 << 16)
def is_basic(function: str, library: str) -> bool:
    return bool(_IS_BASIC_LIBRARY(library) or _IS_BASIC_NAME(function))


def is_automatic(stack: Any) -> bool:
    """Whether it lies in an import, a compilation, or the interpreter's own start or end."""
    return not _AUTOMATIC.isdisjoint(stack.region.split("/"))


def _changeable(frames: Frames) -> Any:
    """The frames that a developer might change. Stripped code has only its library's name."""
    chosen = ~frames.mask(is_basic)
    stripped = np.repeat(frames.counts(chosen) == 0, frames.depths)
    in_basic_library = frames.mask(lambda _, library: _IS_BASIC_LIBRARY(library))
    chosen[frames.first(stripped & ~in_basic_library)] = True
    unseen = frames.counts(frames.mask(lambda name, _: name == NOT_SAMPLED)) > 0
    return chosen & ~unseen[frames.stack]  # its last caller did not spend that time itself


def with_frames(stacks: pd.DataFrame) -> pd.DataFrame:
    """With each stack's `frames`, and the `chain` of those that a developer might change."""
    frames = Frames(stacks)
    return stacks.drop(columns=_FRAMES).assign(
        frames=frames.tuples(), chain=frames.tuples(_changeable(frames))
    )


def of_points(runs: pd.DataFrame, table: pd.DataFrame, amounts: list[str]) -> pd.DataFrame:
    """A table's rows with their point, and with `amounts` shared among that point's `runs`."""
    runs = runs[runs["run"].isin(table["run"])]
    repeats = runs.groupby(POINT, sort=False)["run"].transform("size")
    joined = table.merge(runs[["run", *POINT]].assign(repeats=repeats), on="run")
    joined[amounts] = joined[amounts].div(joined["repeats"], axis=0)
    return joined


def function_points(runs: pd.DataFrame, functions: pd.DataFrame) -> pd.DataFrame:
    """Mean seconds per rank, over all of its threads; the costliest first."""
    names = {"self_mean": "self_seconds", "total_mean": "total_seconds"}
    joined = of_points(runs, functions, list(names)).rename(columns=names)
    groups = joined.groupby([*POINT, "function", "library"], sort=False)
    table = groups[["file", "line"]].first().join(groups[[*names.values(), "samples"]].sum())
    return table.reset_index().sort_values("self_seconds", ascending=False, kind="stable")


def with_sources(losses: pd.DataFrame, functions: pd.DataFrame) -> pd.DataFrame:
    """Add the `file` and `line` of each loss's function."""
    functions = functions[functions["function"].isin(losses["culprit"])].dropna(subset="line")
    known = {(f.function, f.library): (f.file, f.line) for f in rows(functions)}
    named = zip(losses["culprit"], losses["culprit_library"], strict=True)
    return losses.join(
        pd.DataFrame([known.get(f, (None, None)) for f in named], columns=["file", "line"])
    )


def typical_runs(runs: pd.DataFrame, median_runs: pd.DataFrame) -> pd.DataFrame:
    """The median runs, and a few that took nearly as long, whose samples lessen the noise."""
    runs = successful(runs)
    median = runs.groupby(POINT)["seconds"].transform("median")
    distance = (runs["seconds"] / median - 1).abs().mask(runs["run"].isin(median_runs["run"]), 0)
    near = runs.loc[distance[distance <= TYPICAL].sort_values(kind="stable").index]
    return near.groupby(POINT).head(MOST_TYPICAL)


def stack_points(runs: pd.DataFrame, stacks: pd.DataFrame) -> pd.DataFrame:
    """Each point's distinct stacks, as means over its `runs`.

    They have the `variance` that sampling leaves in the mean, and the `step` of one sample.
    """
    processes = stacks["run"].map(runs.set_index("run")["processes"])
    is_ticked = stacks["cpu_seconds"] > stacks["seconds"] / 2
    step = np.minimum(
        stacks["seconds"] * processes / stacks["samples"].clip(1),
        np.where(is_ticked, LONGEST_TICK, CALL_STEP),
    )
    numbers = {"row": np.arange(len(stacks)), "identity": Frames(stacks).identities()}
    table = stacks.drop(columns=_FRAMES).assign(processes=processes, step=step, **numbers)
    amounts = ["seconds", "cpu_seconds", "slowest_seconds"]
    table = of_points(runs, table, [*amounts, "step"])
    table["variance"] = table["seconds"] * table["step"] / table["processes"]
    place = [*POINT, "processes", "region", "category", "concurrent", "activity", "identity"]
    how = dict.fromkeys([*amounts, "variance"], "sum")
    how |= {"step": "mean", "last_seen": "mean", "row": "first"}
    table = table.groupby(place, sort=False, dropna=False, as_index=False).agg(how)
    return table.join(with_frames(stacks[_FRAMES].iloc[table.pop("row")]).set_axis(table.index))


def activities(stacks: pd.DataFrame) -> pd.DataFrame:
    """For each point, the main thread's seconds by activity, and all threads' on a processor."""
    main = stacks[~stacks["concurrent"]]
    table = main.groupby([*POINT, "activity"], sort=False)["seconds"].sum().unstack(fill_value=0)
    table = table.reindex(columns=[activity.value for activity in Activity], fill_value=0)
    table["cpu"] = main.groupby(POINT)["cpu_seconds"].sum()
    table["off_core"] = (
        table.drop(columns=["cpu", Activity.UNKNOWN.value]).sum(axis=1) - table["cpu"]
    )
    table["other_threads"] = stacks[stacks["concurrent"]].groupby(POINT)["cpu_seconds"].sum()
    return table.fillna(0).rename_axis(columns=None).reset_index()


def as_regions(functions: pd.DataFrame) -> pd.DataFrame:
    """In the form of `regions`, with each name as the path."""
    totals = functions.groupby(["run", "function"], as_index=False)[
        ["total_mean", "total_max"]
    ].sum()
    return totals.rename(columns={"function": "region"}).assign(category=None, self_mean=np.nan)


def own_times(stacks: pd.DataFrame) -> pd.DataFrame:
    """Each run's time in each function, with the basic libraries that it calls but without MPI."""
    frames = Frames(stacks)
    is_work = (stacks["activity"] != Activity.COMMUNICATION).to_numpy()
    owners = frames.last(_changeable(frames) & is_work[frames.stack])
    own = {c: stacks[c].to_numpy()[frames.stack[owners]] for c in ("run", "seconds", "samples")}
    names = pd.Index([name for name, _ in frames.distinct], dtype=str)[frames.numbers[owners]]
    return pd.DataFrame(own | {"function": names}).groupby(["run", "function"]).sum().reset_index()


def costliest(runs: pd.DataFrame, table: pd.DataFrame, most: int = 20) -> pd.DataFrame:
    """The rows of `own_times` for functions that matter, and have samples enough to tell."""
    if table.empty:
        return table
    table = table.merge(runs[["run", "series"]].assign(whole=runs["seconds"]))
    is_clear = (table["samples"] >= 20) | (table["seconds"] > 0.05)
    weight = (table["seconds"] / table["whole"]).where(is_clear, 0)
    best = weight.groupby([table["series"], table["function"]]).max()
    kept = best[best > 0.02].sort_values().groupby("series").tail(most).reset_index()
    return table.merge(kept[["series", "function"]])[["run", "function", "seconds", "samples"]]


def call_tree(now: pd.DataFrame, ideal: pd.DataFrame) -> pd.DataFrame:
    """Each series' regions, then functions, with the seconds in each and all below it.

    `ideal` has the baseline's stacks, with the seconds that ideal scaling would leave of them.
    A node comes after its `parent`, which is -1 at the top.
    """
    columns = ["series", "node", "parent", "name", "library", "seconds", "ideal"]
    expected = by_series(ideal)
    nodes = (
        (series, *node)
        for series, own in by_series(now).items()
        for node in _nodes(own, expected[series])
    )
    table = pd.DataFrame(nodes, columns=columns)
    return table.assign(loss=table["seconds"] - table["ideal"])


def _nodes(now: list[Any], ideal: list[Any]) -> Iterator[tuple[Any, ...]]:
    """Calls that the baseline lacks get the ideal time that those beside them leave unused.

    So it is no loss that other ranks than the first reach the same work by another path.
    """
    least, numbers = SMALLEST_NODE * sum(stack.seconds for stack in now), count()
    stacks = [(path_of(s), s.seconds, 0) for s in now] + [(path_of(s), 0, s.seconds) for s in ideal]
    waiting = [(-1, 0, stacks)]
    while waiting:
        parent, depth, stacks = waiting.pop()
        below = defaultdict(list)
        for stack in stacks:
            if len(stack[0]) > depth:
                below[stack[0][depth]].append(stack)
        times = [[sum(map(itemgetter(side), own)) for side in (1, 2)] for own in below.values()]
        unused = sum(max(0, expected - seconds) for seconds, expected in times)
        new = sum(seconds for seconds, expected in times if not expected)
        for (frame, own), (seconds, expected) in zip(below.items(), times, strict=True):
            if seconds < least:
                continue
            if new and unused and not expected:
                share = min(1, unused / new)
                own, expected = [(path, s, share * s) for path, s, _ in own], share * seconds
            elif new and expected > seconds:
                kept = 1 - min(1, new / unused) * (1 - seconds / expected)
                own, expected = [(path, s, kept * e) for path, s, e in own], kept * expected
            yield (node := next(numbers)), parent, *frame, seconds, expected if ideal else np.nan
            waiting.append((node, depth + 1, own))


def path_of(stack: Any) -> tuple[Frame, ...]:
    """Its thread, its regions, whose library is empty, and its functions."""
    return (*_regions(stack.region, stack.concurrent), *stack.frames)


@lru_cache(maxsize=1 << 12)
def _regions(path: str, concurrent: bool) -> list[Frame]:
    regions = [(name, "") for name in path.split("/") if name not in _SAMPLED_REGIONS]
    return [("(other threads)", "")] * concurrent + regions
