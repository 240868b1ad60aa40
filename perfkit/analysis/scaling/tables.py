"""The scaling table as every view exports it: exact, or spelt for a reader."""

import pandas as pd

from perfkit.units import MISSING, capital, cost_unit, interval, number, percent

TIMERS = {
    "whole": "the whole program's elapsed time",
    "window": "the window that the program marks",
    "recorded": "the slowest rank's time outside startup",
    "program": "the time that the program printed",
    "wall": "the slowest process's wall time",
    "imported": "the time in the file",
}
"""What a run's seconds are, by its `timer`."""


def in_own_units(points: pd.DataFrame, unit: str) -> pd.DataFrame:
    """With the scale and the cost named for what they count, such as `nodes` and `node_hours`."""
    points = points.drop(columns=[unit] if unit != "ranks" and unit in points else [])
    return points.rename(columns={"ranks": unit, "core_hours": cost_column(unit)})


def cost_column(unit: str) -> str:
    return cost_unit(unit).replace("-", "_").lower()


def spelt_points(points: pd.DataFrame, unit: str) -> dict[str, list[str]]:
    """The columns that say something, as text."""
    columns = {
        "Series": points["series"].to_numpy().tolist() if points["series"].nunique() > 1 else [],
        "Origin": points["origin"].to_numpy().tolist(),
        capital(unit): _whole(points["ranks"]),
    }
    if unit != "nodes" and (points["nodes"].dropna() > 1).any():
        columns["Nodes"] = _whole(points["nodes"])
    if (points["threads"].dropna() > 1).any():
        columns["Threads"] = _whole(points["threads"])
    columns |= {
        "Runs": _whole(points["runs"]),
        "Seconds": list(map(number, points["seconds"])),
        "90% interval": list(map(interval, points["low"], points["high"])),
        "Wall time": list(map(number, points["wall_seconds"])),
        "Speedup": list(map(number, points["speedup"])),
        "Efficiency": list(map(percent, points["efficiency"])),
        capital(cost_unit(unit)): list(map(number, points["core_hours"])),
    }
    return {name: cells for name, cells in columns.items() if set(cells) - {MISSING}}


def _whole(counts: "pd.Series[float]") -> list[str]:
    return [f"{count:,.0f}" if count == count else MISSING for count in counts.astype(float)]
