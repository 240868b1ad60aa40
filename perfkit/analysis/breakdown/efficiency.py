"""POP's efficiency metrics, from each rank's time outside MPI."""

import pandas as pd

from perfkit.analysis.scaling.points import POINT, in_order

METRICS = (
    "load_balance",
    "communication_efficiency",
    "serialisation",
    "transfer",
    "parallel_efficiency",
    "computation_scaling",
)


def pop_metrics(runs: pd.DataFrame, ranks: pd.DataFrame, points: pd.DataFrame) -> pd.DataFrame:
    """One row per point whose communication was measured, with times averaged over `runs`."""
    by_run = ranks.assign(useful=ranks["seconds"] - ranks["communication"]).groupby("run")
    times = by_run.agg(
        useful_mean=("useful", "mean"), useful_max=("useful", "max"), elapsed=("seconds", "max")
    )
    times = runs[["run", *POINT]].join(times, on="run").dropna().drop(columns="run")
    times["ideal"] = runs["ideal_seconds"].astype(float)
    table = in_order(times.groupby(POINT, sort=False).mean().reset_index())
    table = table.merge(points[[*POINT, "kind", "baseline"]], on=POINT)

    work = table["useful_mean"] * table["ranks"].where(table["kind"] == "strong", 1)
    base_work = work.where(table["ranks"] == table["baseline"]).groupby(table["series"])
    ideal = table["ideal"].clip(table["useful_max"], table["elapsed"])
    return table.drop(columns=["kind", "baseline", "ideal"]).assign(
        load_balance=table["useful_mean"] / table["useful_max"],
        communication_efficiency=table["useful_max"] / table["elapsed"],
        serialisation=table["useful_max"] / ideal,
        transfer=ideal / table["elapsed"],
        parallel_efficiency=table["useful_mean"] / table["elapsed"],
        computation_scaling=base_work.transform("first") / work,
    )
