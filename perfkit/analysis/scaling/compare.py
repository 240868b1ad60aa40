"""Did the program get slower? A test for each point and each region of two studies."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from perfkit.analysis.scaling.points import CONFIDENCE, POINT, counted
from perfkit.errors import PerfkitError
from perfkit.store.source import Source
from perfkit.units import percent, scale

SIGNIFICANCE = 0.05
"""Of the two-sided test, over all points: an unchanged program is called slower half as often."""
ASSUMED_NOISE = 0.05
"""The run-to-run noise of a series that has no repeats to show its own."""
LEAST_SHARE = 0.01
"""Regions with less of their point's time, before and after, are passed over."""

_KEY = [*POINT, "region"]


@dataclass
class Comparison:
    points: pd.DataFrame
    """Columns: before, after, change with its low and high, p_value and verdict."""
    regions: pd.DataFrame
    broken: pd.DataFrame
    """The points that ran before, and of which every run failed after."""
    notes: list[str]

    @property
    def regressed(self) -> bool:
        return bool((self.points["verdict"] == "slower").any()) or not self.broken.empty


def compare(before: Source, after: Source, threshold: float = 0.05) -> Comparison:
    """A change counts if it is significant and beyond `threshold`, a fraction of the time."""
    if before.unit != after.unit:
        raise PerfkitError(
            f"One source counts {before.unit} and the other {after.unit}. Give --ranks-column."
        )
    old, new, notes = before.runs, after.runs, []
    if old["series"].nunique() == new["series"].nunique() == 1:
        new = new.assign(series=old["series"].iloc[0])
    kept = [counted(runs).drop_duplicates(POINT) for runs in (old, new)]
    shared = kept[0].merge(kept[1], on=POINT, suffixes=("", "_after"))
    failed = new[new["status"] == "failed"].drop_duplicates(POINT, keep="last")
    broken = _without(failed[[*POINT, "cause"]].merge(kept[0][POINT]), shared)
    if shared.empty and broken.empty:
        have = [", ".join(_labels(runs, before.unit)[:6]) or "no finished run" for runs in kept]
        raise PerfkitError(
            f"The two have no point in common: before has {have[0]}; after has {have[1]}. "
            "Run both with the same ranks and parameters."
        )
    _require_alike(shared)

    for side, runs in zip(("before", "after"), kept, strict=True):
        if lone := _labels(_without(_without(runs, shared), broken), before.unit):
            more = f" and {len(lone) - 6} more" if len(lone) > 6 else ""
            notes.append(f"Not compared, since only {side} has them: {', '.join(lone[:6])}{more}.")
    for name in ("parameters", "threads", "nodes", "machine"):
        known = shared[[name, f"{name}_after"]].dropna()
        for was, now in known[known[name] != known[f"{name}_after"]].head(1).to_numpy(object):
            notes.append(f"The two differ in their {name}: {was} before, {now} after.")

    old, new = (counted(runs).merge(shared[POINT]) for runs in (old, new))
    points = _tested(_paired(old.assign(region=""), new.assign(region="")), threshold)
    if points.pop("assumed").any():
        notes.append(
            f"Where there are no repeats, noise is taken to be {percent(ASSUMED_NOISE)}. "
            "Sweep with --repeat 3 for a real test."
        )
    regions = _paired(_region_runs(before, old), _region_runs(after, new))
    totals = regions[POINT].merge(points, how="left", on=POINT)
    large = (regions[["before", "after"]] >= LEAST_SHARE * totals[["before", "after"]]).any(axis=1)
    regions = _tested(regions[large], threshold).drop(columns="assumed")
    return Comparison(points.drop(columns="region"), regions, broken, notes)


def _without(rows: pd.DataFrame, points: pd.DataFrame) -> pd.DataFrame:
    return rows[~rows.set_index(POINT).index.isin(points.set_index(POINT).index)]


def _labels(rows: pd.DataFrame, unit: str) -> list[str]:
    return [
        f"{series!r} on {scale(ranks, unit, origin)}"
        for series, ranks, origin in rows[POINT].itertuples(index=False)
    ]


def _require_alike(shared: pd.DataFrame) -> None:
    timed = shared[(shared[["timer", "timer_after"]] != "imported").all(axis=1)]
    for name, rows in (("kind", shared), ("timer", timed)):
        for row in rows[rows[name] != rows[f"{name}_after"]].head(1).to_dict("records"):
            raise PerfkitError(
                f"Series {row['series']!r} has the {name} {row[name]!r} before and "
                f"{row[f'{name}_after']!r} after, so its times differ in meaning. "
                "Run both in the same way."
            )


def _region_runs(source: Source, runs: pd.DataFrame) -> pd.DataFrame:
    regions = source.table("regions", runs["run"])
    # A wait for another rank's startup only mirrors that startup, which has its own rows.
    regions = regions[~regions["region"].str.contains("(?:^|/)startup wait$")]
    seconds = regions["total_max"].fillna(regions["total_mean"])
    return regions[["run", "region"]].assign(seconds=seconds).merge(runs[["run", *POINT]])


def _paired(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """For each point and region, the two medians and the moments of the log times."""
    sides = []
    for runs, name in ((old, "before"), (new, "after")):
        runs = runs[runs["seconds"] > 0]
        groups = runs.assign(log=np.log(runs["seconds"])).groupby(_KEY)
        side = groups["log"].agg(["count", "mean", "var"]).fillna(0).add_prefix(f"{name}_")
        sides.append(side.assign(**{name: groups["seconds"].median()}).reset_index())
    return sides[0].merge(sides[1], on=_KEY, how="inner" if old.empty or new.empty else "outer")


def _tested(rows: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """Student's t on log times, with Holm's correction for the number of rows."""
    counts = rows[["before_count", "after_count"]].to_numpy(float)
    freedom = pd.Series(counts.sum(axis=1) - 2, rows.index)
    squares = ((counts - 1) * rows[["before_var", "after_var"]].to_numpy(float)).sum(axis=1)
    own = squares / freedom.where(freedom > 0)

    # The points of a series share their noise, unless a point shows more of its own.
    series = [rows["series"], rows["region"]]
    tamed = own.clip(upper=10 * own.groupby(series).transform("median"))
    freedom = freedom.groupby(series).transform("sum")
    pooled = (tamed * (counts.sum(axis=1) - 2)).groupby(series).transform("sum") / freedom
    assumed = freedom == 0
    variance = np.fmax(own, pooled.mask(assumed, ASSUMED_NOISE**2)) + 1e-18
    error, freedom = np.sqrt(variance * (1 / counts).sum(axis=1)), freedom.mask(assumed, 1e6)

    shift, change = rows["after_mean"] - rows["before_mean"], rows["after"] / rows["before"] - 1
    reach = stdtrit(freedom, (1 + CONFIDENCE) / 2) * error
    p_value = _holm(2 * stdtr(freedom, -shift.abs() / error))
    verdicts = {
        "new": rows["before"].isna(),
        "gone": rows["after"].isna(),
        "same": change.abs() <= threshold,
        "slower": (change > 0) & (shift > 0) & (p_value < SIGNIFICANCE),
        "faster": (change < 0) & (shift < 0) & (p_value < SIGNIFICANCE),
    }
    return rows[[*_KEY, "before", "after"]].assign(
        change=change,
        low=np.minimum(np.expm1(shift - reach), change),
        high=np.maximum(np.expm1(shift + reach), change),
        p_value=p_value,
        verdict=np.select(list(verdicts.values()), list(verdicts), "unclear"),
        assumed=assumed,
    )


def _holm(p_values: "pd.Series[float]") -> "pd.Series[float]":
    ordered = p_values.dropna().sort_values()
    adjusted = (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1)
    return adjusted.reindex(p_values.index)
