"""Throughput of instances that ran side by side, and the scores of MLPerf HPC."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfkit.importers.mlperf import BENCHMARKS, Logs


def as_they_finish(instances: pd.DataFrame) -> pd.DataFrame:
    """The rows of one run's `instances` that have a stop, in the order of their stops.

    Adds the `models`, `minutes` and `models_per_minute` that ending the run there would give.
    """
    done = instances.dropna(subset=["start", "stop"]).sort_values("stop", kind="stable")
    models = np.arange(1, len(done) + 1)
    minutes = (done["stop"] - done["start"].cummin()) / 60
    return done.assign(models=models, minutes=minutes, models_per_minute=models / minutes)


def throughput(instances: pd.DataFrame) -> pd.DataFrame:
    """One row per run: the instances that count, from their earliest start to their last stop."""
    groups = instances[instances["counted"]].groupby("run")
    minutes = (groups["stop"].max() - groups["start"].min()) / 60
    runs = pd.DataFrame({"models": groups.size(), "minutes": minutes})
    return runs.assign(models_per_minute=runs["models"] / minutes).reset_index()


@dataclass
class Score:
    weak: bool
    because: str
    """Why the logs were taken for weak or for strong scaling."""
    instances: pd.DataFrame
    minutes: float | None = None
    problem: str | None = None
    """Why there is no score."""

    @property
    def models(self) -> int:
        return int(self.instances["counted"].sum())

    @property
    def models_per_minute(self) -> float | None:
        return self.models / self.minutes if self.weak and self.minutes else None

    def lines(self) -> list[str]:
        if self.minutes is None:
            result = f"No score: {self.problem}."
        elif self.weak:
            result = (
                f"{self.models:,} models in {self.minutes:.2f} minutes: "
                f"{self.models / self.minutes:.2f} models per minute."
            )
        else:
            result = f"{self.minutes:.2f} minutes to train, the mean of {self.models} runs."
        return [f"{'Weak' if self.weak else 'Strong'} scaling, {self.because}.", result]


def score(logs: Logs, weak: bool | None = None) -> Score:
    """Score by the rules of MLPerf HPC. By default, the logs and their folder say which rules."""
    needed = BENCHMARKS[logs.benchmark].runs
    weak, because = _is_weak(logs, needed) if weak is None else (weak, "as asked")
    result = Score(weak, because, logs.instances.copy())
    (_score_weak if weak else _score_strong)(result, needed)
    return result


def _is_weak(logs: Logs, needed: int) -> tuple[bool, str]:
    """Running at once is no proof: the runs of a strong-scaling result may do so too."""
    folder = logs.folder.resolve()
    for name in (folder.name, folder.parent.name):
        words = "".join(c if c.isalpha() else " " for c in name.lower()).split()
        if ("weak" in words) != ("strong" in words):
            return "weak" in words, "as the folder's name says"
    if logs.numbered:
        return True, "since the logs number their instances"
    if len(logs.instances) > needed:
        return True, f"since there are more than {needed} logs"
    return False, "by default (give --weak for the throughput of runs side by side)"


def _drop(instances: pd.DataFrame, reasons: "pd.Series[str]") -> None:
    instances.loc[reasons.index, "reason"] = reasons
    instances.loc[reasons.index, "counted"] = False


def _score_weak(result: Score, needed: int) -> None:
    instances = result.instances
    seeded = as_they_finish(instances[instances["counted"]]).dropna(subset="seed")
    first = seeded.groupby("seed")["file"].transform("first")
    _drop(
        instances, "duplicate seed: " + first[first != seeded["file"]] + " finished first with it"
    )

    finished = as_they_finish(instances[instances["counted"]])
    if len(finished) < needed:
        result.problem = f"it takes {needed} runs that count, and there are {len(finished)}"
        return
    best = finished.iloc[needed - 1 :].nlargest(1, "models_per_minute", keep="last").iloc[0]
    late = finished["stop"][finished["models"] > best["models"]] - best["stop"]
    _drop(instances, (late / 60).map("finished {:.2f} minutes after throughput peaked".format))
    result.minutes = float(best["minutes"])


def _score_strong(result: Score, needed: int) -> None:
    instances = result.instances
    minutes = ((instances["stop"] - instances["start"]) / 60)[instances["counted"]].sort_values()
    failed = len(instances) - len(minutes)
    if len(instances) != needed:
        result.problem = f"it takes exactly {needed} logs, and there are {len(instances)}"
    elif failed > 1:
        result.problem = f"one run may fail, and {failed} did"
    else:
        extremes = {minutes.index[0]: "the fastest run"}
        if not failed:  # a run that failed is the slowest
            extremes[minutes.index[-1]] = "the slowest run"
        _drop(instances, pd.Series(extremes))
        result.minutes = float(minutes.drop(list(extremes)).mean())
