"""A study folder that users have handled."""

import json

import pytest
from studies import write_study

import perfkit


@pytest.fixture
def root(tmp_path):
    return write_study(tmp_path, ranks=(1, 2), repeat=1)


def test_stray_files_and_keys_are_passed_over(root):
    for name in ("runs/000009.json.bak", "runs/000001 (copy).json", "timings/000001.parquet~"):
        (root / name).write_text("{")
    record = root / "runs" / "000001.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"comment": "cold cache"}))
    assert list(perfkit.load(root).scaling()["seconds"]) == [42, 22]
    assert list(perfkit.load(write_study(root, ranks=[4], repeat=1)).runs["run"]) == [1, 2, 3]


@pytest.mark.parametrize("table", ["regions", "ranks"])
def test_a_missing_table_is_named(root, table):
    (root / table / "000002.parquet").unlink()
    with pytest.raises(perfkit.PerfkitError, match=rf"{table}/000002\.parquet is missing"):
        perfkit.load(root)


@pytest.mark.parametrize("size", [0, 500])
def test_timings_that_are_cut_short_are_named(root, size):
    path = root / "timings" / "000002.parquet"
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(perfkit.PerfkitError, match=r"timings/000002\.parquet is damaged"):
        perfkit.load(root)
