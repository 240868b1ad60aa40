"""Turns a trial that has ended into runs, and into a table of its instances' spans."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from perfkit.ensemble.stage import read_report
from perfkit.ensemble.submit import planned
from perfkit.ensemble.trial import Trial
from perfkit.record.start_barrier import SYNC_POINTS
from perfkit.store.records import Rank
from perfkit.store.schema import Run
from perfkit.store.writer import StudyWriter
from perfkit.sweep.collect.columns import as_columns
from perfkit.sweep.collect.raw import read_ranks
from perfkit.sweep.collect.run import Tables, collect
from perfkit.sweep.collect.warnings import SHARED_CORES, contention
from perfkit.sweep.launch.files import Launch, Outcome
from perfkit.units import plural


@dataclass
class InstanceRun:
    """One instance."""

    launch: Launch
    outcome: Outcome
    run: Run
    tables: Tables


@dataclass
class TrialRuns:
    instances: list[InstanceRun]
    sync_point: str
    """From which spans were timed."""
    first_span: float | None
    """That of the first instance, if it counts."""


def collect_trial(trial: Trial, outcomes: Mapping[int, Outcome], study: StudyWriter) -> TrialRuns:
    numbers, absent = range(len(trial.runs)), trial.absent()
    ranks = [read_ranks(trial.scratch(instance) / "raw") for instance in numbers]
    ended = [rank for own in ranks for rank in own if "end" in rank.facts]
    warnings = list(contention(ended, trial.point.threads, other_work=len(ranks) == 1))
    if trial.slots[0].first_core is None and SHARED_CORES not in warnings:  # under a CPU quota
        warnings.append(SHARED_CORES)
    series = series_name(trial, SHARED_CORES in warnings)
    sync_point = latest_sync_point(ranks[0]) if len(ranks) == 1 else trial.sync_point
    reports = [read_report(trial, job) for job in trial.jobs]

    collected, rows = [], []
    for instance, (start, stop) in enumerate(spans(ranks, sync_point)):
        slot, outcome = trial.slots[instance], outcomes[instance]
        outcome = replace(outcome, nodes=len(slot.nodes), cores=_cores(trial, slot.job, outcome))
        if instance in absent:
            start = stop = None
            outcome.problem = (
                f"Instance {instance} (job {slot.job}) did not reach the common start within "
                f"{trial.start_timeout:g} s. If it is only slow or queued, raise --start-timeout."
            )
        launch = planned(trial, instance)
        launch.record["series"], launch.start_barrier = series, {"sync_point": sync_point}
        run, tables = collect(study, launch, outcome)
        run.warnings += warnings
        collected.append(InstanceRun(launch, outcome, run, tables))

        report = reports[slot.job]
        staging, read = report.get("seconds"), report.get("bytes")
        if read and instance != trial.members(slot.job)[0]:
            read = 0
        stop = stop and stop + (staging or 0)
        reason = run.cause or _why_not_counted(trial, run, stop)
        own = (run.run, sync_point, staging, read, trial.alone)
        rows.append(
            (slot.job, instance, trial.seed + instance, start, stop, not reason, reason, *own)
        )

    table: dict[str, Any] = as_columns("instances", rows)
    if (
        len(collected) > 1
    ):  # with the run that is stored last, so that it appears when all are there
        collected.sort(key=lambda one: one.run.status == "ok")
        collected[-1].tables["instances"] = table
    first_span = table["stop"][0] - table["start"][0] if table["counted"][0] else None
    return TrialRuns(collected, sync_point, first_span)


def series_name(trial: Trial, sharing: bool) -> str:
    """It names the ranks, so that no two sizes of instance ever pass for a scaling curve."""
    name = f"{plural(len(trial.runs), 'instances')} of {plural(trial.point.ranks, 'ranks')}"
    name += " alone" * (len(trial.runs) == 1) + f" in {len(trial.jobs)} jobs" * (
        len(trial.jobs) > 1
    )
    marks = {"sharing cores": sharing, "staged": trial.stage, "in full": trial.full}
    settings = trial.point.series.partition(", ")[2]
    return ", ".join(filter(None, [name, *(mark for mark in marks if marks[mark]), settings]))


def latest_sync_point(ranks: Sequence[Rank]) -> str:
    """The last sync point that every rank passed: as far as can be known, the end of its set-up."""
    passed = [
        m for m in SYNC_POINTS if ranks and all(f"passed_{m}" in rank.facts for rank in ranks)
    ]
    return passed[-1] if passed else SYNC_POINTS[0]


def spans(
    instances: Sequence[Sequence[Rank]], sync_point: str
) -> list[tuple[float | None, float | None]]:
    """Each instance's start and stop, in seconds from the earliest start.

    Hosts' clocks are never compared. On each, zero is the last time that any of its ranks looked
    for the start in vain, which is less than one pause before the start was given.
    """
    zero: dict[str, float] = defaultdict(lambda: -float("inf"))
    for facts in (rank.facts for ranks in instances for rank in ranks):
        zero[facts["host"]] = max(zero[facts["host"]], facts.get("not_yet", zero[facts["host"]]))

    def span(ranks: Sequence[Rank]) -> tuple[float | None, float | None]:
        if not ranks or not all({"not_yet", f"passed_{sync_point}"} <= set(r.facts) for r in ranks):
            return None, None
        start = min(rank.facts[f"passed_{sync_point}"] - zero[rank.facts["host"]] for rank in ranks)
        if not all("end" in rank.facts for rank in ranks):
            return start, None
        return start, max(_end_of_work(rank) - zero[rank.facts["host"]] for rank in ranks)

    found = [span(ranks) for ranks in instances]
    earliest = min((start for start, _ in found if start is not None), default=0)
    return [(start and start - earliest, stop and stop - earliest) for start, stop in found]


def _end_of_work(rank: Rank) -> float:
    """The close of its window, or else its last call of MPI_Finalize or its end."""
    moments = rank.processes[-1].moments if rank.processes else {}
    ends = (moments[name].time for name in ("close", "finalize_start", "done") if name in moments)
    return float(min(ends, default=rank.facts["end"]))


def _cores(trial: Trial, job: int, outcome: Outcome) -> int | None:
    """An instance's share of the cores of a job that was submitted for it."""
    if not (outcome.cores and (trial.scratch(trial.members(job)[0]) / "job.sh").exists()):
        return None
    return outcome.cores // len(trial.members(job))


def _why_not_counted(trial: Trial, run: Run, stop: float | None) -> str | None:
    """Why a run that succeeded does not count."""
    if stop is None:
        return "It ended without reaching the common start."
    for result in trial.layout.read_results(run.run):
        if result["name"] == "target reached" and result.get("value") == "no":
            return "It did not reach its target."
    return None
