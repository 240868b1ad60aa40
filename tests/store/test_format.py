import json

import pandas as pd
import pytest
from studies import write_study
from support import PROJECT

import perfkit
from perfkit.store.schema import TABLES


def test_timings_open_without_perfkit(tmp_path):
    timings = pd.read_parquet(write_study(tmp_path, ranks=(1, 2), repeat=2) / "timings")
    promised = (
        "run ranks nodes threads kind parameters origin repeat rank region category calls seconds"
    )
    assert set(promised.split()) <= set(timings)
    assert len(timings) == 2 * (1 + 2) * 4
    assert not timings.duplicated(["run", "rank", "region"]).any()


def test_a_run_takes_the_same_files_whatever_its_ranks(tmp_path):
    small, large = (write_study(tmp_path / str(n), ranks=[n], repeat=1) for n in (1, 3600))
    assert {p.relative_to(small) for p in small.rglob("*")} == {
        p.relative_to(large) for p in large.rglob("*")
    }


def test_region_totals_agree_with_the_timings(tmp_path):
    study = perfkit.load(write_study(tmp_path, ranks=[4], repeat=1))
    step = study.run_regions.set_index("region").loc["step"]
    assert step[["self_mean", "self_max", "total_max", "slowest_rank"]].tolist() == [0.5, 2, 12, 0]


def test_a_study_stored_in_format_1_opens_whole():
    """tests/store/format1 is a real traced sweep. Never write it again: add a folder per format."""
    study = perfkit.load(PROJECT / "tests" / "store" / "format1")
    rows = {"timings": 18, "regions": 12, "ranks": 3, "steps": 6, "counters": 3, "mpi": 12}
    rows |= {"messages": 3, "timeline": 45, "events": 27, "waits": 1}
    assert {name: len(study.table(name)) for name in rows} == rows
    assert study.scaling()["seconds"].tolist() == pytest.approx([0.200386, 0.200382], abs=1e-6)
    assert study.diagnose()[0].losses[0].region == "step"


def test_a_study_stored_in_format_2_opens_whole():
    """tests/store/format2 is a real traced and sampled sweep, with its paths shortened."""
    study = perfkit.load(PROJECT / "tests" / "store" / "format2")
    rows = {"timings": 13, "regions": 9, "ranks": 3, "steps": 6, "counters": 3, "mpi": 12}
    rows |= {"messages": 3, "timeline": 42, "events": 27, "waits": 1}
    rows |= {"samples": 9, "stacks": 8, "functions": 9}
    assert {name: len(study.table(name)) for name in rows} == rows
    assert study.scaling()["seconds"].tolist() == pytest.approx([0.200422, 0.200529], abs=1e-6)
    assert study.table("stacks")["last_seen"].max() == pytest.approx(0.650718, abs=1e-6)
    assert study.runs["timer"].tolist() == ["window", "window"]
    assert study.source.records[1].metrics == {"rate": 10}
    loss = study.diagnose()[0].losses[0]
    assert (loss.region, loss.function, loss.line) == ("step", "spin", 8)


def test_a_newer_format_and_a_damaged_file_are_named(tmp_path):
    write_study(tmp_path, ranks=[1], repeat=1)
    (tmp_path / "regions" / "000001.parquet").write_bytes(b"PAR1")
    with pytest.raises(perfkit.PerfkitError, match=r"000001\.parquet is damaged"):
        perfkit.load(tmp_path).scaling()
    (tmp_path / "study.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(perfkit.PerfkitError, match="Upgrade perfkit"):
        perfkit.load(tmp_path)


def test_every_table_and_column_is_documented():
    page = (PROJECT / "docs" / "format.md").read_text().partition("## Tables")[2]
    for name, schema in TABLES.items():
        row = next(line for line in page.splitlines() if line.startswith(f"- `{name}`"))
        assert all(f"`{column}`" in row for column in schema.names[1:]), name
