"""PETSc's `-log_view` summaries, alone or inside a job's output."""

import re
from collections.abc import Iterator

from perfkit.errors import PerfkitError
from perfkit.importers.profile import Profile, RegionTimes, path_of

BANNER = "PETSc Performance Summary:"
NOTE = "PETSc's events overlap, so only its stages add up to the run; an event has its maximum."
_TIME = r"\d\.\d+e[-+]\d\d"
_STAGE = re.compile(rf"^ *\d+: +(.+): ({_TIME}) ", re.MULTILINE)
_EVENT = re.compile(rf"^(\S.{{0,80}}?) +(\d+) +[\d.]+ +({_TIME})", re.MULTILINE)


def runs(text: str) -> Iterator[tuple[dict[str, object], Profile]]:
    for summary in text.split(BANNER)[1:]:
        ranks = re.search(r" with (\d+) process", summary)
        time = re.search(rf"^Time \(sec\): +({_TIME})", summary, re.MULTILINE)
        if not ranks or not time:
            raise PerfkitError("a -log_view summary ends before its time. Give the whole output.")
        threads = re.search(r"^Using (\d+) OpenMP threads", summary, re.MULTILINE)
        given = summary.partition("#PETSc Option RawTable entries:")[2].partition("#End of")[0]
        row: dict[str, object] = {
            name: value.partition(" # (source")[0].strip() or "true"
            for name, value in re.findall(r"^-(\w+)(.*)", given, re.MULTILINE)
            if not re.search("^log_|^options_|_view|_monitor|_reason", name)
        }
        row |= {"ranks": ranks[1], "threads": threads[1] if threads else 1, "seconds": time[1]}
        yield row, _profile(summary)


def _profile(summary: str) -> Profile:
    head, *stages = re.split(r"^--- Event Stage \d+: (.*)", summary, flags=re.MULTILINE)
    profile = {
        path_of(name): RegionTimes(self_mean=float(seconds), total_mean=float(seconds))
        for name, seconds in _STAGE.findall(head)
    }
    for stage, events in zip(stages[::2], stages[1::2], strict=True):
        for name, calls, seconds in _EVENT.findall(events):
            profile[path_of(stage, name)] = RegionTimes(calls=int(calls), total_max=float(seconds))
    return profile
