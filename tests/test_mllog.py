import io
import json
import tarfile
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SHARED_DATA

from perfkit import mllog


def test_writer_gives_every_stream_the_official_fields():
    first, second = io.StringIO(), io.StringIO()
    log = mllog.Writer(first, second)
    log("run_start")
    log("eval_error", 0.12, epoch_num=3)
    log("run_stop", status="success")

    assert first.getvalue() == second.getvalue()
    start, error, stop = (
        json.loads(line.removeprefix(":::MLLOG ")) for line in first.getvalue().splitlines()
    )
    assert list(error) == ["namespace", "time_ms", "event_type", "key", "value", "metadata"]
    assert error["time_ms"] == pytest.approx(time.time() * 1000, abs=60_000)
    assert error["metadata"]["file"] == "test_mllog.py"
    assert (error["value"], error["metadata"]["epoch_num"]) == (0.12, 3)
    types = [event["event_type"] for event in (start, error, stop)]
    assert types == ["INTERVAL_START", "POINT_IN_TIME", "INTERVAL_END"]


@given(st.lists(st.tuples(st.sampled_from(["seed", "seeds", "a.b", "a_b"]), st.integers())))
def test_only_wanted_keys_come_back_in_order(written):
    text = "\n".join(mllog.line(key, value, time_ms=5) for key, value in written)
    assert [(event.key, event.value) for event in mllog.events(text)] == written
    wanted = [pair for pair in written if pair[0] in ("seed", "a.b")]
    assert [(event.key, event.value) for event in mllog.events(text, ["seed", "a.b"])] == wanted


def test_prefixes_other_output_and_cut_lines_are_passed_over(tmp_path):
    seed = mllog.line("seed", 7, time_ms=1)
    lines = ['{"key": "seed"}', seed[:-9], f"[1,0]<stdout>: {seed}", mllog.line("x", key_="seed")]
    path = tmp_path / "result_1.txt"
    path.write_bytes(b"\xff\n" + "\r\n".join(lines).encode())
    assert list(mllog.events(path, ["seed"])) == [mllog.Event("seed", 1, 7, {})]


@pytest.mark.parametrize("name", ["fugaku_strong_512", "lbnl_weak"])
def test_real_logs_match_decoding_every_line(name):
    path = SHARED_DATA / "mlperf" / f"{name}.tar.xz"
    if not path.exists():
        pytest.skip("MLPerf's logs are absent")
    with tarfile.open(path) as archive:
        text = archive.extractfile(f"{name}/result_4.txt").read().decode()
    decoded = [json.loads(line.partition(":::MLLOG ")[2]) for line in text.splitlines()]
    expected = [(d["key"], d["time_ms"], d["value"], d["metadata"]) for d in decoded]
    assert list(mllog.events(text)) == expected
    keys = ["run_start", "eval_error"]
    assert list(mllog.events(text, keys)) == [event for event in expected if event[0] in keys]
