"""Time by sampled function: at each point, by activity, and as a call tree."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from perfkit.analysis.scaling.points import POINT, successful
from perfkit.frames import by_series, rows
from perfkit.store.schema import NOT_SAMPLED, TRANSPORTS, UNMARKED, Activity

Frame = tuple[str, str]
"""A function and its library."""

# What programs call, and their developers do not change: runtimes and numerical building blocks.
_BASIC_PACKAGES = r"python\d[\d.]*t?|numpy|scipy|pandas|jax|jaxlib|mpi4py|h5py"
_BASIC_LIBRARIES = (
    r"c|m|mvec|pthread|rt|dl|z|stdc\+\+|c\+\+|gcc_s|gfortran|quadmath|ifcore\w*|imf|svml|ffi|gomp"
    r"|i?omp5?|\w*blas\w*|blis|\w*lapack\w*|mkl\w*|sci_\w*|fftw\w*|hdf5\w*|jax\w*"
    r"|mpi\w*|open-pal|open-rte|pmix|hwloc|uc[mpst]|fabric"
)
_IS_BASIC_LIBRARY = re.compile(
    rf"(MPI|python|unknown code|)|({_BASIC_PACKAGES})/.*"
    rf"|(lib({_BASIC_LIBRARIES})|ld|linux-vdso|MPI|mca_\w+|_\w+)[-.].*"
).fullmatch
_IS_BASIC_NAME = re.compile(
    r"\(.*\)|(std|__gnu_cxx)::.*|_*(mem|str)[a-z]{3}\w*(sse|avx)\w*|__(pyx_[^p]|Pyx).*"
    r"|(.*\.)?<(\w+comp|genexpr)>"
).fullmatch
_SAMPLED_REGIONS = (*TRANSPORTS, "MPI-IO", "POSIX-IO", "OpenMP wait", UNMARKED)
LONGEST_TICK, CALL_STEP = 0.01, 0.001  # seconds that one sample stands for
TYPICAL, MOST_TYPICAL = 0.05, 5
SMALLEST_NODE = 0.002  # of a call tree's time


@lru_cache(maxsize=1 << 16)
def is_basic(function: str, library: str) -> bool:
    return bool(_IS_BASIC_LIBRARY(library) or _IS_BASIC_NAME(function))


def frames_of(stack: Any) -> list[Frame]:
    return list(zip(stack.functions, stack.libraries, strict=True))


def changeable(frames: list[Frame]) -> tuple[Frame, ...]:
    """The frames that a developer might change. Stripped code has only its library's name."""
    named = tuple(frame for frame in frames if not is_basic(*frame))
    return named or tuple(frame for frame in frames if not _IS_BASIC_LIBRARY(frame[1]))[:1]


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
    known = {
        (f.function, f.library): (f.file, f.line) for f in rows(functions.dropna(subset="line"))
    }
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
    """With the `variance` that sampling leaves in the mean, and the `step` of one sample."""
    stacks = stacks.assign(processes=stacks["run"].map(runs.set_index("run")["processes"]))
    total = stacks["seconds"] * stacks["processes"]
    is_ticked = stacks["cpu_seconds"] > stacks["seconds"] / 2
    step = np.minimum(
        total / stacks["samples"].clip(1), np.where(is_ticked, LONGEST_TICK, CALL_STEP)
    )
    joined = of_points(
        runs, stacks.assign(step=step), ["seconds", "cpu_seconds", "slowest_seconds", "step"]
    )
    return joined.assign(variance=joined["seconds"] * joined["step"] / joined["processes"])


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
    work = stacks[stacks["activity"] != Activity.COMMUNICATION]
    owners = [(changeable(frames_of(stack)) or [(NOT_SAMPLED,)])[-1][0] for stack in rows(work)]
    table = work.assign(function=owners).pipe(lambda t: t[t["function"] != NOT_SAMPLED])
    return table.groupby(["run", "function"], as_index=False)[["seconds", "samples"]].sum()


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
    numbers: dict[tuple[int, Frame], int] = {}
    seconds: dict[int, list[float]] = defaultdict(lambda: [0, 0])
    for side, stacks in enumerate((now, ideal)):
        for stack in stacks:
            node = -1
            for frame in path_of(stack):
                node = numbers.setdefault((node, frame), len(numbers))
                seconds[node][side] += stack.seconds
    _credit_replacements(numbers, seconds)
    least = SMALLEST_NODE * sum(stack.seconds for stack in now)
    for (parent, frame), node in numbers.items():
        if seconds[node][0] >= least:
            yield node, parent, *frame, seconds[node][0], seconds[node][1] if ideal else np.nan


def _credit_replacements(
    numbers: dict[tuple[int, Frame], int], seconds: dict[int, list[float]]
) -> None:
    """Calls that the baseline lacks get the ideal time of those beside them that only it has."""
    gone, new = defaultdict[int, float](float), defaultdict[int, float](float)
    for (parent, _), node in numbers.items():
        now, ideal = seconds[node]
        gone[parent] += 0 if now else ideal
        new[parent] += 0 if ideal else now
    shares: dict[int, float] = {}
    for (parent, _), node in numbers.items():
        now, ideal = seconds[node]
        if now and not ideal:
            shares[node] = shares.get(parent, min(1, gone[parent] / new[parent]))
            seconds[node][1] = shares[node] * now


def path_of(stack: Any) -> list[Frame]:
    """Its thread, its regions, whose library is empty, and its functions."""
    regions = [(name, "") for name in stack.region.split("/") if name not in _SAMPLED_REGIONS]
    return [*[("(other threads)", "")] * stack.concurrent, *regions, *frames_of(stack)]
