"""What `perfkit throughput` measured: each trial's rate, skew and slowdown."""

from dataclasses import dataclass
from math import isnan, nan

import pandas as pd

from perfkit.analysis.throughput.score import throughput
from perfkit.store.source import Source
from perfkit.units import number, plural

HELD = {
    "launch": "at launch, so their spans include their set-up",
    "mpi": "as MPI_Init returned",
    "ready": "once each was ready",
}


@dataclass(frozen=True)
class Trial:
    """Instances that ran together. What is not known is NaN."""

    series: str
    models: int
    minutes: float
    models_per_minute: float
    skew: float
    """Seconds between the first instance's start and the last one's."""
    alone: float
    slowdown: float
    """The median span of those that count, over `alone`."""
    instances: pd.DataFrame
    """Its rows of the table, with their `seconds` and `slowdown`."""

    def sentences(self) -> list[str]:
        rows = self.instances
        if not self.models:
            return [f"None of the {len(rows):,} instances counts."]
        lines = [
            f"{self.models:,} of {len(rows):,} instances finished in "
            f"{number(60 * self.minutes)} s: {number(self.models_per_minute)} per minute."
        ]
        if isnan(self.alone):
            lines.append("The instance that ran alone does not count, so no slowdown is known.")
        else:
            lines.append(
                f"Slowdown {number(self.slowdown)}: the median instance took "
                f"{number(self.slowdown * self.alone)} s, and one alone {number(self.alone)} s."
            )
        lines.append(
            f"They started within {number(1000 * self.skew)} ms, {HELD[rows['held_at'].iloc[0]]}."
        )
        if rows["staging"].notna().any():
            readers = plural(int((rows["shared_bytes"] > 0).sum()), "jobs")
            lines.append(
                f"Spans include up to {number(rows['staging'].max())} s of staging, in which "
                f"{readers} read {number(rows['shared_bytes'].sum() / 1e6)} MB of shared storage."
            )
        return lines


def trials(source: Source) -> list[Trial]:
    """In the order in which they ran. Folders of MLLOG files have a score instead."""
    table = source.table("instances", source.runs["run"]).dropna(subset="own_run")
    series = source.runs.set_index("run")["series"]
    found = []
    for run, rows in table.astype({"counted": bool}).groupby("run"):
        seconds, rate = rows["stop"] - rows["start"], throughput(rows)
        rows = rows.assign(seconds=seconds, slowdown=(seconds / rows["alone"])[rows["counted"]])
        trial = Trial(
            series=series[run],
            models=int(rows["counted"].sum()),
            minutes=next(iter(rate["minutes"]), nan),
            models_per_minute=next(iter(rate["models_per_minute"]), nan),
            skew=rows["start"].max() - rows["start"].min(),
            alone=rows["alone"].iloc[0],
            slowdown=rows["slowdown"].dropna().median(),
            instances=rows.drop(columns=["run", "alone"]),
        )
        found.append(trial)
    return found
