"""What the heading of a column says that it holds."""

import re
from functools import lru_cache


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


SECONDS_IN = {
    spelling: seconds
    for seconds, spellings in {
        1e-9: "ns nsec nsecs nanosecond nanoseconds",
        1e-6: "us µs μs usec usecs microsecond microseconds",
        1e-3: "ms msec msecs millis millisecond milliseconds",
        1.0: "s sec secs second seconds",
        60.0: "m min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "d day days",
    }.items()
    for spelling in spellings.split()
}
_SCALES = {
    spelling: unit
    for unit, spellings in {
        "ranks": "ranks rank np p procs proc tasks task pes pe mpi worldsize commsize jobsize",
        "processes": "processes process",
        "nodes": "nodes node hosts allocnodes",
        "GPUs": "gpus gpu",
        "cores": "cores core cpus cpu cpucores alloccpus",
        "processors": "processors processor",
        "workers": "workers",
        "threads": "threads thread ompthreads openmpthreads omp openmp threadsperrank cpuspertask",
    }.items()
    for spelling in spellings.split()
}
_COUNTING = vocabulary("n no nr nb num number of count total used compute parameter")
_TIME = vocabulary("time times timing wall wallclock elapsed duration real t tts makespan")
_WHOLE = vocabulary("total tot overall clock run execution exec to solution job raw measured in")
AVERAGE = vocabulary("mean avg average median")
_NOT_MEASURED = vocabulary(
    "std stddev stdev sd dev deviation err error var variance ci low high ideal perfect linear "
    "predicted expected limit timelimit start end submit date datetime stamp timestamp starttime "
    "endtime unit units ratio fraction percent pct % steps"
)
_RATE = vocabulary("fom merit throughput rate speedup efficiency flops gflops tflops bandwidth")
_PROCESSOR_TIME = vocabulary("cpu cputime user sys system core node gpu")

SIZES = vocabulary(
    "size n nx ny nz grid gridsize mesh meshsize problemsize matrixsize resolution dofs unknowns "
    "cells elements atoms particles"
)
SETTINGS = SIZES | vocabulary(
    "problem case testcase benchmark app application code program solver method algorithm "
    "preconditioner version variant config configuration compiler machine cluster platform "
    "tag workload precision dataset input model implementation region phase kernel function "
    "metric command"
)
"""Columns that tell problems apart."""
LABELS = vocabulary(
    "rep reps repeat repetition replicate run runid runno runnumber trial attempt sample seed id "
    "index jobid date day timestamp host hostname nodelist note notes comment comments"
)
"""Columns that tell repeats apart."""
OUTCOMES = vocabulary("iterations iteration iters its memory mem rss maxrss residual error")
"""Columns that a run may have been given, or may have reported."""

_CLOCK = re.compile(r"(?:\bd+-)?\[?\b(h+\]?:m+(:s+)?|m(?:m|in)?:s(?:s|ec)?)\b", re.IGNORECASE)


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """`Wall_Time (ms)` and `wallTime[ms]` both give wall, time, ms."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).replace("/", " per ")
    found = re.findall(r"[^\W\d_]+|\d+|%", spaced.lower())
    return tuple(found)


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return "".join(words(name))


def scale_unit(name: str) -> str | None:
    """What a column counts, if its name is one of those for the size of a job."""
    core = "".join(word for word in words(name) if word not in _COUNTING)
    short = re.sub(r"^(?:num|n)?(?:mpi)?|count$", "", core)
    return _SCALES.get(core) or (_SCALES.get(short) if len(short) > 1 else None)


def _quantity(name: str) -> tuple[list[str], list[str]]:
    """The words before and after "per". In `time/ms`, the stroke only brings in a unit."""
    spaced = " ".join(words(_CLOCK.sub(" ", name)))
    before, _, after = (part.split() for part in f" {spaced} ".partition(" per "))
    if len(after) == 1 and after[0] in SECONDS_IN and any(map(_is_time_word, before)):
        return before + after, []
    return before, after


def _is_time_word(word: str) -> bool:
    return word in _TIME or word.endswith("time")


def clock_format(name: str) -> str | None:
    """As in "Wall time (hh:mm)"."""
    if not (found := _CLOCK.search(name)):
        return None
    return "h:mm:ss" if found[2] else "h:mm" if found[1][0] in "hH" else "m:ss"


def time_unit(name: str) -> str | None:
    """The unit that a heading gives. Outside brackets, `min` may as well be a minimum."""
    if clock := clock_format(name):
        return "h" if clock == "h:mm" else "s"
    bracketed = re.search(r"(?:[(\[/]|\bin )\s*([^\W\d]+)\.?\s*(?:[)\]/]|$)", name.lower())
    if bracketed and bracketed[1] in SECONDS_IN and not is_rate(name):
        return bracketed[1]
    before, after = _quantity(name)
    before += after[1:] if any(map(_is_time_word, before)) else []  # as in time_per_step_ms
    doubtful = {
        "min",
        "m",
        "d",
        "day",
        *(["h", "s", "ns"] if words(name) == (*before[:1],) else []),
    }
    return next((word for word in before[::-1] if word in SECONDS_IN.keys() - doubtful), None)


def is_rate(name: str) -> bool:
    before, after = _quantity(name)
    per_time = SECONDS_IN.keys() & after and not any(map(_is_time_word, before))
    return bool(_RATE & {*before} or per_time)


def is_processor_time(name: str) -> bool:
    return bool(_PROCESSOR_TIME & {*_quantity(name)[0]})


def timed(name: str) -> list[str] | None:
    """The words that say what a column times: none for the whole run. None if it is no time."""
    before, after = _quantity(name)
    unit = time_unit(name)
    if is_rate(name) or _NOT_MEASURED & {*before} or "%" in after or key(name) == "timestep":
        return None
    if not (unit or any(map(_is_time_word, before))):
        return None
    plain = _TIME | _WHOLE | AVERAGE | {unit, ""}
    stems = (word if word in plain else word.removesuffix("time") for word in before)
    return [word for word in stems if word not in plain] + (["per", *after] if after else [])
