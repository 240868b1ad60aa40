"""Verdicts on studies whose times are written out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from studies import write_study

import perfkit
from perfkit.analysis.scaling.layouts import over_threads
from perfkit.store.folder import _with_late_calls
from perfkit.store.schema import IDLE, OPENMP_WAIT, UNMARKED, Run
from perfkit.store.source import Source

LIBRARIES = {"apply": "libfftw3.so.3", "MPI_Allreduce": "MPI"}
COLUMNS = {
    "mpi": ["region", "function", "library", "calls", "bytes", "seconds"],
    "waits": [
        "region",
        "function",
        "late_rank",
        "late_region",
        "late_after",
        "late_before",
        "seconds",
    ],
    "events": ["function", "work"],
    "steps": ["step", "steps", "seconds"],
}


def diagnosed(folder, times, ranks=(4,), calls=None, fields=None, **rows):
    """`rows` are what each rank of each run has in further tables."""
    study = perfkit.load(write_study(folder, ranks, 2, times))
    tables = {name: study.table(name) for name in ("regions", "ranks")}
    tables["regions"]["calls"] = tables["regions"]["region"].map(calls or {}).fillna(1)
    for name, own in rows.items():
        places = tables["ranks"][["run", "rank"]].to_numpy().tolist()
        cells = [(*place, *row) for place in places for row in own]
        tables[name] = pd.DataFrame(cells, columns=["run", "rank", *COLUMNS[name]])
    runs = study.runs.assign(**{"timer": "whole"} | (fields or {}))
    return perfkit.Study(Source("planted", runs, tables)).diagnose()[0]


def rank_0_works_alone(ranks):
    """For 4 s, and then a gather takes 1 s."""
    alone = np.where(np.arange(ranks) == 0, 4.0, 0)
    return {(UNMARKED, "solve"): alone, ("MPI", "communication"): 5 - alone}


CALLS = [
    ("", "MPI_Mprobe", "mpi4py", 10, 0, 3.0),
    ("", "MPI_Gather", "mpi4py", 10, 10**7, 1.0),
    ("", "MPI_Init_thread", "mpi4py", 1, 0, 9.0),
]


@pytest.mark.parametrize("at_once", [1, 4096])
def test_a_wait_for_one_rank_is_not_blamed_twice(tmp_path, monkeypatch, at_once):
    monkeypatch.setattr("perfkit.study.RANKS_AT_ONCE", at_once)
    found = diagnosed(tmp_path, rank_0_works_alone, mpi=CALLS)
    serial, transfer = found.losses
    assert (serial.kind, serial.rank, serial.seconds) == ("serial section", 0, 3)
    assert "They wait for it in MPI_Mprobe (mpi4py's recv)" in serial.detail
    assert (transfer.kind, transfer.seconds) == ("communication", 1)
    assert transfer.detail.startswith("10 calls of MPI_Gather per rank, of 1,000,000 bytes each")
    assert [(f.function, f.seconds) for f in found.functions] == [
        ("MPI_Mprobe", 3),
        ("MPI_Gather", 1),
    ]
    assert "--trace" in found.verdict[-1]


def test_a_trace_places_unmarked_work_between_its_calls(tmp_path):
    waits = [("", "MPI_Mprobe", 0, UNMARKED, "MPI_Gather", "MPI_Send", 3.0)]
    found = diagnosed(tmp_path, rank_0_works_alone, mpi=CALLS, waits=waits)
    assert (
        "4.00 s in code outside any region, mostly between MPI_Gather and MPI_Send"
        in found.verdict[1]
    )


def test_format_1_labels_become_columns():
    labels = ["(between MPI_Gather and MPI_Send)", "(inside MPI_Recv)", "step"]
    waits = pd.DataFrame({"late_region": labels, "late_after": np.nan, "late_before": np.nan})
    assert _with_late_calls(waits).fillna("").to_numpy().tolist() == [
        [UNMARKED, "MPI_Gather", "MPI_Send"],
        [UNMARKED, "MPI_Recv", ""],
        ["step", "", ""],
    ]


def test_calls_outside_the_runs_seconds_are_no_communication(tmp_path):
    def times(_):
        return {(UNMARKED, "solve"): 5, ("MPI", "communication"): 1, ("startup", "startup"): 3}

    calls = [("", "MPI_Bcast", "app", 1, 8, 3.1), ("", "MPI_Alltoall", "app", 5, 10**6, 0.9)]
    assert "MPI_Alltoall" in diagnosed(tmp_path, times, mpi=calls).losses[0].detail


def test_idle_ranks_show_a_serial_section_and_are_no_loss_themselves(tmp_path):
    def times(ranks):
        alone = np.where(np.arange(ranks) == 0, 4.0, 0)
        return {("mesh", "solve"): alone, (IDLE, "communication"): 4 - alone, ("step", "solve"): 1}

    (loss,) = diagnosed(tmp_path, times).losses
    assert (loss.kind, loss.region, loss.seconds) == ("serial section", "mesh", 3)
    assert "They sit idle" in loss.detail


def test_a_loss_in_many_regions_says_so(tmp_path):
    def times(ranks):
        return {(name, "solve"): seconds / ranks**0.5 for name, seconds in [("a", 8), ("b", 12)]}

    found = diagnosed(tmp_path, times, ranks=(1, 4))
    assert found.losses[0].seconds == pytest.approx(20 / 2 - 20 / 4)
    assert "Its largest part: 'b' scales poorly" in found.verdict[1]


def test_one_disturbed_run_changes_no_figure(tmp_path):
    def times(ranks, slow=1, cold=0):
        return {("io", "io"): 0.1, ("step", "solve"): 1 + (np.arange(ranks) == slow) * (0.5 + cold)}

    write_study(tmp_path, [1, 4], 1, lambda ranks: times(ranks, slow=0, cold=3))
    study = perfkit.load(write_study(tmp_path, [1, 4], 2, times, kind="strong"))
    assert list(study.scaling()["solve"]) == [1, 1.125]
    uneven = next(loss for loss in study.diagnose()[0].losses if loss.kind == "load imbalance")
    assert (uneven.rank, uneven.seconds) == (1, 0.375)


def setup_and_steps(ranks):
    return {("setup", "solve"): 1, ("step", "solve"): 2 / ranks**0.5}


def test_shares_of_a_printed_time_are_on_the_recorded_clock(tmp_path):
    fields = {"timer": "program", "seconds": 0.4}
    found = diagnosed(tmp_path, setup_and_steps, (1, 4), fields=fields)
    assert (found.losses[0].seconds, found.losses[0].share) == (0.75, 0.75 / 2)
    assert "leaves out most of the run: another 1.60 s" in found.verdict[1]
    assert "all 2.00 s that perfkit recorded" in found.verdict[2]
    assert "0.750 s (38% of the recorded time)" in found.verdict[3]


def test_call_counts_tell_a_single_cost_from_one_in_every_step(tmp_path):
    found = diagnosed(tmp_path, setup_and_steps, (1, 4), calls={"step": 100})
    assert [(x.region, x.occurs) for x in found.losses] == [
        ("setup", "once"),
        ("step", "repeatedly"),
    ]
    assert found.verdict[1].endswith("It occurs once, not in every step.")
    unknown = diagnosed(tmp_path / "loops inside", setup_and_steps, (1, 4))
    assert [loss.occurs for loss in unknown.losses] == [None, None]


@pytest.mark.parametrize(("first", "occurs"), [(0.8, "once"), (0.3, None), (0.01, "repeatedly")])
def test_a_trace_tells_the_same_of_unmarked_code(tmp_path, first, occurs):
    def times(_):
        return {(UNMARKED, "solve"): 1, ("MPI", "communication"): 0.01}

    events = [("MPI_Bcast", first), *[("MPI_Allreduce", (1 - first) / 100)] * 100]
    loss = diagnosed(tmp_path, times, (1, 4), events=events).losses[0]
    assert loss.occurs == occurs
    assert ("0.800 s occurs once, before a call of MPI_Bcast" in loss.detail) == (occurs == "once")


def test_one_slow_step_is_named(tmp_path):
    steps = [(step, 1, 0.1 + (step == 0)) for step in range(10)]
    verdict = diagnosed(tmp_path, setup_and_steps, steps=steps).verdict
    assert any(
        line.startswith("Step 0 takes 1.10 s, and the median step 0.100 s") for line in verdict
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("idle", [1, 4])
def test_a_time_of_zero_has_no_speedup(tmp_path, idle):
    def times(ranks):
        return {("startup", "startup"): 1, ("work", "solve"): float(ranks != idle)}

    study = perfkit.load(write_study(tmp_path, (1, 4), 2, times))
    assert np.isnan(study.scaling()["speedup"].iloc[-1])
    assert study.diagnose()[0].verdict[0].endswith(" s.")


@settings(max_examples=20, deadline=None, derandomize=True)
@given(*[st.floats(0.5, 5)] * 3)
def test_losses_over_threads_add_up_to_what_ideal_scaling_would_save(serial, uneven, slower):
    """A loop of 40 s takes `slower` more on four threads, and one of them has `uneven` on top."""
    loop, runs, ranks, regions = 10 + slower, [], [], []
    for run, threads, work, wait in (1, 1, 40 + uneven + serial, 0), (2, 4, loop + serial, uneven):
        seconds = work + wait
        busy = work + wait + (threads - 1) * loop
        runs.append(Run(run, "strong", 1, threads=threads, seconds=seconds, timer="whole"))
        ranks.append((run, 0, seconds, 0.0, busy))
        regions += [
            (run, UNMARKED, "solve", *[work] * 4),
            (run, OPENMP_WAIT, "overhead", *[wait] * 4),
        ]
    times = ["self_mean", "self_max", "total_mean", "total_max"]
    tables = {
        "ranks": pd.DataFrame(
            ranks, columns=["run", "rank", "seconds", "communication", "thread_seconds"]
        ),
        "regions": pd.DataFrame(regions, columns=["run", "region", "category", *times]),
    }
    source = Source("", runs, tables)
    study = perfkit.Study(source.with_runs(over_threads(source.runs), "threads"))
    lost = [loss.seconds for loss in study.diagnose()[0].losses]
    assert sorted(lost) == pytest.approx(sorted([0.75 * (serial + uneven), slower]))


def sampled(folder, profile, events=()):
    """`profile` gives the seconds of each stack. Those that end in MPI_Allreduce are MPI's."""

    def split(ranks):
        inside = sum(s for path, s in profile(ranks).items() if path.endswith("MPI_Allreduce"))
        outside = sum(profile(ranks).values()) - inside
        return {(UNMARKED, "solve"): outside, ("MPI", "communication"): inside}

    study = perfkit.load(write_study(folder, (1, 4), 1, split))
    tables = {name: study.table(name) for name in ("regions", "ranks")}
    stacks, calls = [], []
    for run, ranks in study.runs[["run", "ranks"]].to_numpy().tolist():
        for path, seconds in profile(ranks).items():
            names, place = path.split(), (UNMARKED, "solve", "native")
            if names[-1] == "MPI_Allreduce":
                place = ("MPI", "communication", "communication")
                calls += [(run, r, "", names[-1], "app", 10**5, 0, seconds) for r in range(ranks)]
            libraries = [LIBRARIES.get(name, "app") for name in names]
            stacks.append((run, *place, False, names, libraries, 1000 * seconds, *[seconds] * 3))
    columns = "run region category activity concurrent functions libraries samples"
    columns += " seconds cpu_seconds slowest_seconds"
    stacks = pd.DataFrame(stacks, columns=columns.split())
    tables["stacks"] = stacks.assign(last_seen=stacks.groupby("run")["seconds"].cumsum())
    tables["mpi"] = pd.DataFrame(calls, columns=["run", "rank", *COLUMNS["mpi"]])
    if events:
        cells = [(2, rank, *event) for rank in range(4) for event in events]
        tables["events"] = pd.DataFrame(cells, columns=["run", "rank", *COLUMNS["events"]])
    return perfkit.Study(Source("planted", study.runs.assign(timer="whole"), tables)).diagnose()[0]


def test_the_verdict_names_function_caller_and_library_and_looks_past_wrappers(tmp_path):
    def profile(ranks):
        return {
            "main init_grid transform apply": 4,
            "main solve norm": 24 / ranks,
            "main solve norm reduce wrapper MPI_Allreduce": 0.01 + (ranks > 1),
        }

    found = sampled(tmp_path, profile)
    assert [(x.function, x.caller) for x in found.losses] == [
        ("transform", "init_grid"),
        ("wrapper", "norm"),
    ]
    assert found.verdict[1].endswith(
        "`transform` (app, under `init_grid`) does not scale: 4.00 s per rank, where ideal scaling "
        "gives 1.00 s. Most of its time is in libfftw3 (`apply`). Most other work comes after it. "
        "If it is set-up, it matters less in a longer run; --region solve shows the main work "
        "without it."
    )


def test_a_long_stretch_in_a_trace_is_not_laid_to_every_function(tmp_path):
    def profile(ranks):
        step = {"main step forces": 6, "main step move": 8 / ranks}
        return {"main plan": 4, "main step MPI_Allreduce": 0.01, **step}

    found = sampled(tmp_path, profile, [("MPI_Bcast", 4), *[("MPI_Allreduce", 0.08)] * 100])
    assert {x.function: x.occurs for x in found.losses[:2]} == {"plan": "once", "forces": None}
