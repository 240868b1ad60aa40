"""Judges a run that has ended by its own files, and stores it."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from perfkit.errors import PerfkitError
from perfkit.store.layout import Layout
from perfkit.store.schema import CATEGORIES, UNMARKED, Run
from perfkit.store.writer import StudyWriter
from perfkit.sweep.collect.doubts import doubts, overlapping_threads
from perfkit.sweep.collect.failure import cause_of_failure
from perfkit.sweep.collect.printed import printed_seconds, require_printed
from perfkit.sweep.collect.raw import RawRank, read_ranks
from perfkit.sweep.collect.tables import RunTables, as_columns, rank_rows
from perfkit.sweep.launch.files import Launch, Outcome
from perfkit.sweep.scalene import merged_lines

Tables = dict[str, dict[str, Any]]


def collect(study: StudyWriter, launch: Launch, outcome: Outcome) -> tuple[Run, Tables, set[str]]:
    """The run's record and tables, and the files of the program's own code."""
    run = Run(**launch.record, started=outcome.started, wall_seconds=outcome.wall_seconds)
    raw = study.layout.scratch(run.run) / "raw"
    ranks = read_ranks(raw)
    run.nodes = outcome.nodes or run.nodes or len({rank.facts["host"] for rank in ranks}) or None
    run.cores = outcome.cores or run.ranks * run.threads
    try:
        if cause := cause_of_failure(launch, outcome, ranks):
            raise PerfkitError(cause)
        if launch.expect:
            require_printed(launch.expect, Path(launch.output), outcome.output_offset)
        tables = _measure(run, launch, outcome, ranks, study.layout) if run.status == "ok" else {}
        if run.status == "profile":
            tables = {"lines": as_columns("lines", merged_lines(raw, run.ranks))}
        _require_same_timer(run, study)
    except PerfkitError as error:
        run.status, run.cause, run.seconds, tables = "failed", str(error), None, {}
    sources = {file for rank in ranks if rank.python for file in rank.python.sources}
    return run, tables, sources | {str(link.readlink()) for link in raw.glob("*.program")}


def _measure(
    run: Run, launch: Launch, outcome: Outcome, ranks: list[RawRank], layout: Layout
) -> Tables:
    shared = sum(rank.mpi.head["shared_bytes"] for rank in ranks if rank.mpi)
    run.memory_bytes = max(0, sum(rank.facts["peak_bytes"] for rank in ranks) - shared)
    wall_seconds = outcome.wall_seconds
    if launch.emulation:
        from perfkit.sweep.emulate.collect import emulate

        run.wall_seconds = wall_seconds = emulate(run, launch, outcome, ranks)
    if all(rank.mpi or (rank.python and "exit" in rank.python.snapshots) for rank in ranks):
        recorded = RunTables(ranks, wall_seconds)
        tables = recorded.columns()
        if capacity := int(launch.environment.get("PERFKIT_TRACE", 0)):
            drawn = not launch.emulation or launch.emulation["timeline"]
            tables |= _trace(run, recorded, capacity, layout.trace(run.run) if drawn else None)
        run.warnings += overlapping_threads(recorded)
        run.seconds = max(float(recorded.seconds.max()), 1e-9)
        for category, mean in zip(CATEGORIES, recorded.spent.mean(axis=0).tolist(), strict=True):
            setattr(run, category, None if np.isnan(mean) else mean)
    else:
        seconds = [rank.facts["end"] - rank.facts["start"] for rank in ranks]
        timings = [(rank, UNMARKED, None, 1, spent) for rank, spent in enumerate(seconds)]
        unknown = np.full((len(ranks), len(CATEGORIES)), np.nan)
        tables = {
            "timings": as_columns("timings", timings),
            "ranks": as_columns("ranks", rank_rows(ranks, seconds, unknown)),
        }
        run.timer, run.seconds = "wall", max(seconds)
    if launch.time_regex:
        run.timer = "program"
        run.seconds = printed_seconds(launch.time_regex, Path(launch.output), outcome.output_offset)
    run.warnings += doubts(run, outcome, ranks, alone=not (launch.gate or launch.emulation))
    return tables


def _trace(run: Run, recorded: RunTables, capacity: int, export: Path | None) -> Tables:
    from perfkit.store.perfetto import write_perfetto
    from perfkit.sweep.collect.trace import Trace

    trace = Trace(recorded, capacity)
    with ThreadPoolExecutor() as beside:  # the ranks have ended, so their cores are free
        if export:
            export.parent.mkdir(exist_ok=True)
            written = beside.submit(write_perfetto, trace.timeline, export, whole=trace.is_whole)
        trace.analyse()
    if export:
        written.result()
    run.ideal_seconds = trace.ideal_seconds
    if not trace.is_whole:
        run.warnings.append(
            f"The trace filled its {capacity:,} events per rank, so waiting was not analysed. "
            "Totals are whole. Raise --trace-events, or trace a shorter run."
        )
    return trace.tables(with_timeline=bool(export))


def _require_same_timer(run: Run, study: StudyWriter) -> None:
    earlier = next((r for r in study.runs if r.series == run.series and r.status == "ok"), run)
    if run.status == "ok" and earlier.timer != run.timer:
        raise PerfkitError(
            f"Its time is of the kind '{run.timer}' and that of earlier runs '{earlier.timer}', "
            "which cannot be compared. Use --time-regex, or leave out the points without MPI."
        )
