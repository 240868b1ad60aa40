"""Score-P's .cubex profiles, read by pycubexr."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from perfkit.errors import PerfkitError
from perfkit.importers.logs import LoggedRun
from perfkit.importers.profile import Profile, from_self_times, path_of

_PAIR = re.compile(r"([^\W\d]+)(\d+(?:[.,]\d+)?)[.,]?")


def run(path: Path) -> LoggedRun:
    from pycubexr import CubexParser

    try:
        with warnings.catch_warnings(action="ignore"), CubexParser(path) as cube:
            row, profile = _measured(cube)
    except PerfkitError:
        raise
    except Exception as error:  # pycubexr lets through whatever tarfile, XML or NumPy raise
        raise PerfkitError(
            f"it cannot be read as a Score-P profile: {error!s:.80}. Copy or record it again."
        ) from error
    return _parameters(path.absolute().parent.name) | row, profile


def _parameters(folder: str) -> dict[str, object]:
    """From a folder named as Extra-P asks, such as `heat.p8.n200.r1`."""
    found = re.fullmatch(rf"(?:([^.]+)\.)?((?:{_PAIR.pattern})+)", folder[:200])
    if not found or folder.startswith("scorep-"):
        return {}
    pairs = {name: value.replace(",", ".") for name, value in _PAIR.findall(found[2])}
    return {"program": found[1], **{name: pairs[name] for name in pairs if name != "r"}}


def _measured(cube: Any) -> LoggedRun:
    """A rank's timeline is that of its first thread."""
    locations = cube.get_locations()
    threads = [place for place in locations if "thread" in place.type.lower()] or locations
    firsts = sorted(place.id for place in threads if int(place.rank) == 0)
    metrics = {metric.name.lower(): metric for metric in cube.all_metrics()}
    if "time" not in metrics:
        raise PerfkitError("this Score-P profile holds no times. Give one with the metric 'time'.")
    times = cube.get_metric_values(metrics["time"])
    visits = cube.get_metric_values(metrics["visits"]) if "visits" in metrics else None

    own: dict[str, Any] = {}
    calls: dict[str, float] = {}
    pending = [(root, [root.region.name]) for root in reversed(cube.get_root_cnodes())]
    while pending:
        node, names = pending.pop()
        path = path_of(*names)
        seconds = times.cnode_values(node, convert_to_exclusive=True).astype(float)[firsts]
        own[path] = own.get(path, 0) + np.maximum(seconds, 0)
        if visits is not None:
            calls[path] = calls.get(path, 0) + float(visits.cnode_values(node)[firsts].mean())
        pending += ((child, [*names, child.region.name]) for child in reversed(node.get_children()))

    profile = _profile(own, calls)
    seconds = float(np.sum([*own.values()], axis=0).max())
    row = {"ranks": len(firsts), "threads": round(len(threads) / len(firsts)), "time": seconds}
    return dict(row), profile


def _profile(own: dict[str, Any], calls: dict[str, float]) -> Profile:
    """From each call path's self time by rank, parents first."""
    totals = dict(own)
    for path in reversed(own):
        if parent := path.rpartition("/")[0]:
            totals[parent] = totals[parent] + totals[path]
    profile = from_self_times({path: float(seconds.mean()) for path, seconds in own.items()})
    for path, region in profile.items():
        region.calls, region.by_rank = calls.get(path), dict(enumerate(own[path].tolist()))
        region.self_max, region.slowest_rank = float(own[path].max()), int(own[path].argmax())
        region.total_max = float(totals[path].max())
    return profile
