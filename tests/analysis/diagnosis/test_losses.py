"""Verdicts on studies whose times are written out."""

import numpy as np
import pandas as pd
import pytest
from studies import write_study

import perfkit
from perfkit.analysis.diagnosis import evidence
from perfkit.store.schema import TABLES
from perfkit.store.source import Source


def diagnosed(folder, times, ranks=(4,), **rows):
    """`rows` are what each rank of each run has in further tables."""
    study = perfkit.load(write_study(folder, ranks, 2, times))
    tables = {name: study.table(name) for name in ("regions", "ranks")}
    for name, own in rows.items():
        places = tables["ranks"][["run", "rank"]].to_numpy().tolist()
        cells = [(*place, *row) for place in places for row in own]
        tables[name] = pd.DataFrame(cells, columns=TABLES[name].names)
    return perfkit.Study(Source("planted", study.source.records, tables)).diagnose()[0]


def rank_0_works_alone(ranks):
    """For 4 s, and then a gather takes 1 s."""
    alone = np.where(np.arange(ranks) == 0, 4.0, 0)
    return {("(unmarked)", "solve"): alone, ("MPI", "communication"): 5 - alone}


CALLS = [
    ("", "MPI_Mprobe", "mpi4py", 10, 0, 3.0),
    ("", "MPI_Gather", "mpi4py", 10, 10**7, 1.0),
    ("", "MPI_Init_thread", "mpi4py", 1, 0, 9.0),
]


@pytest.mark.parametrize("at_once", [1, 4096])
def test_a_wait_for_one_rank_is_not_blamed_twice(tmp_path, monkeypatch, at_once):
    monkeypatch.setattr(evidence, "RANKS_AT_ONCE", at_once)
    found = diagnosed(tmp_path, rank_0_works_alone, mpi=CALLS)
    serial, transfer = found.losses
    assert (serial.kind, serial.rank, serial.seconds) == ("serial section", 0, 3)
    assert "wait for this late sender in MPI_Mprobe (mpi4py's recv)" in serial.detail
    assert (transfer.kind, transfer.seconds) == ("communication", 1)
    assert transfer.detail.startswith("10 calls of MPI_Gather per rank, of 1,000,000 bytes each")
    assert [(f.function, f.seconds) for f in found.functions] == [
        ("MPI_Mprobe", 3),
        ("MPI_Gather", 1),
    ]
    assert "--trace" in found.verdict[-1]


def test_a_trace_places_unmarked_work_between_its_calls(tmp_path):
    waits = [("", "MPI_Mprobe", 0, "(between MPI_Gather and MPI_Send)", 3.0)]
    found = diagnosed(tmp_path, rank_0_works_alone, mpi=CALLS, waits=waits)
    assert "4.00 s in unmarked code, mostly between MPI_Gather and MPI_Send" in found.verdict[1]


def test_a_wait_for_startup_is_no_communication(tmp_path):
    def times(_):
        parts = {"(unmarked)": "solve", "MPI": "communication", "startup wait": "startup"}
        return dict(zip(parts.items(), [5, 1, 3], strict=True))

    calls = [("", "MPI_Bcast", "app", 1, 8, 3.1), ("", "MPI_Alltoall", "app", 5, 10**6, 0.9)]
    assert "MPI_Alltoall" in diagnosed(tmp_path, times, mpi=calls).losses[0].detail


def test_a_loss_in_many_regions_says_so(tmp_path):
    def times(ranks):
        return {(name, "solve"): seconds / ranks**0.5 for name, seconds in [("a", 8), ("b", 12)]}

    found = diagnosed(tmp_path, times, ranks=(1, 4))
    assert found.losses[0].seconds == pytest.approx(20 / 2 - 20 / 4)
    assert "poorly scaling work in several places, above all in 'b'" in found.verdict[1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("idle", [1, 4])
def test_a_time_of_zero_has_no_speedup(tmp_path, idle):
    def times(ranks):
        return {("startup", "startup"): 1, ("work", "solve"): float(ranks != idle)}

    study = perfkit.load(write_study(tmp_path, (1, 4), 2, times))
    assert np.isnan(study.scaling()["speedup"].iloc[-1])
    assert study.diagnose()[0].verdict[0].endswith(" s.")
