"""Running a sweep again adds what is missing, and never mixes in something else."""

import errno
import os
import random
import shutil
import subprocess
import sys
import time

import pandas as pd
import pytest
from support import compiled, processes_in, wait_for
from sweeping import sweep

import perfkit
from perfkit.store import writer

COUNTING = ("sh", "-c", "echo {ranks} >> started")


def keys(study):
    return study.runs.query("status == 'ok'")[["ranks", "repeat"]].to_numpy().tolist()


def test_more_ranks_and_repeats_extend_a_study_with_repeats_interleaved(here):
    sweep(*COUNTING, ranks=1)
    first = (here / "study/timings/000001.parquet").read_bytes()
    study = sweep(*COUNTING, ranks=[1, 2], repeat=2)
    assert keys(study) == [[1, 0], [2, 0], [1, 1], [2, 1]]
    assert keys(sweep(*COUNTING, ranks=[1, 2], repeat=2)) == keys(study)
    assert (here / "started").read_text().split() == ["1", "2", "2", "1", "2", "2"]
    assert (here / "study/timings/000001.parquet").read_bytes() == first


def test_a_changed_parameter_is_a_new_series(here):
    sweep("echo", "{n}", ranks=1, set={"n": 1})
    study = sweep("echo", "{n}", ranks=1, set={"n": 2})
    assert study.scaling()["series"].tolist() == ["strong, n=1", "strong, n=2"]


@pytest.mark.parametrize("changed", ["main.py", "helper.py", "deck", "named.dat"])
def test_a_changed_file_is_refused(here, changed):
    for name in ("helper.py", "deck", "named.dat"):
        (here / name).write_text("")
    (here / "main.py").write_text("import helper")
    sweep(sys.executable, "main.py", "named.dat", input="deck", ranks=1)
    with (here / changed).open("a") as file:
        file.write("\n# changed")
    with pytest.raises(perfkit.PerfkitError, match=f"before .*{changed} changed"):
        sweep(sys.executable, "main.py", "named.dat", input="deck", ranks=1, repeat=2)
    assert len(perfkit.load("study").runs) == 1


def test_a_changed_command_is_refused_but_a_rewritten_output_is_not(here):
    writing = ("sh", "-c", 'date +%N > "$0"', "result.txt")
    (here / "result.txt").write_text("from a run by hand")
    sweep(*writing, ranks=1)
    sweep(*writing, ranks=1, repeat=2)
    assert len(sweep(*writing, ranks=1, repeat=3).runs) == 3
    with pytest.raises(perfkit.PerfkitError, match="its command changed"):
        sweep("true", ranks=1)


def test_a_script_edited_during_a_sweep_stops_it(here):
    (here / "go.sh").write_text("[ -e once ] && echo '# edited' >> go.sh; touch once\n")
    with pytest.raises(perfkit.PerfkitError, match=r"go\.sh changed"):
        sweep("sh", "go.sh", ranks=1, repeat=3)
    assert keys(perfkit.load("study")) == [[1, 0], [1, 1]]  # both had read it before the edit


@pytest.mark.parametrize("edited_in", [1, 2])
def test_a_deck_edited_during_a_run_is_not_taken_for_an_output(here, edited_in):
    (here / "deck").write_text("old")
    editor = "env -u LD_PRELOAD sh -c 'echo newer > deck'"  # not seen to be part of the run
    (here / "go.sh").write_text(f"cat deck; echo >> n; [ $(wc -l < n) != {edited_in} ] || {editor}")
    with pytest.raises(perfkit.PerfkitError, match="deck changed"):
        sweep("sh", "go.sh", ranks=1, repeat=3)
    assert len(keys(perfkit.load("study"))) == edited_in


def test_an_executable_rebuilt_behind_a_script_is_refused(here, planted):
    shutil.copy(planted, "solver")
    (here / "go.sh").write_text("exec ./solver none")
    sweep("sh", "go.sh", ranks=1)
    with (here / "solver").open("ab") as file:
        file.write(b"rebuilt")
    with pytest.raises(perfkit.PerfkitError, match="solver changed"):
        sweep("sh", "go.sh", ranks=1)


def test_a_mended_program_may_reuse_a_study_of_failures(here):
    sweep("false", ranks=1)
    assert sweep("true", ranks=1).runs["status"].tolist() == ["failed", "ok"]


def test_other_folders_and_other_sweeps_are_left_alone(here):
    (here / "thesis").mkdir()
    (here / "thesis" / "chapter.tex").write_text("")
    with pytest.raises(perfkit.PerfkitError, match="not a study"):
        sweep("true", out="thesis")
    with writer.writing(here / "study"), pytest.raises(perfkit.PerfkitError, match="Another sweep"):
        sweep("true")


def test_repeating_until_the_interval_is_tight(here):
    (here / "times").write_text("\n".join(["10", "11"] + ["10.5"] * 30))
    command = ("sh", "-c", "head -1 times; sed -i 1d times")
    study = sweep(*command, ranks=1, repeat=2, until="5%", time_regex=r"^([\d.]+)$")
    assert study.runs["seconds"].tolist() == [10, 11, 10.5, 10.5]


@pytest.mark.parametrize("writes", range(2, 9))
def test_a_disk_that_fills_at_any_write(here, monkeypatch, writes):
    left, real_sync = iter(range(writes)), os.fsync

    def sync(file):
        if next(left, None) is None:
            os.ftruncate(file, 10)
            raise OSError(errno.ENOSPC, "No space left on device")
        real_sync(file)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", sync)
        sweep("true", ranks=1, repeat=2)
    assert_whole(here / "study")
    assert keys(sweep("true", ranks=1, repeat=2)) == [[1, 0], [1, 1]]
    assert sorted(pd.read_parquet("study/ranks")["run"]) == sorted(
        set(pd.read_parquet("study/timings")["run"])
    )


def assert_whole(root):
    """Returns the finished runs."""
    if not (root / "study.json").exists():
        return set()
    study = perfkit.load(root)
    finished = set(study.runs.query("status == 'ok'")["run"])
    assert not study.runs.query("status == 'ok'").duplicated(["ranks", "repeat"]).any()
    for table in ("timings", "ranks", "regions"):
        assert set(study.table(table)["run"]) == finished
    if finished:
        assert set(pd.read_parquet(root / "timings")["run"]) == finished
    return finished


def test_sweeps_killed_at_random_moments(here, pypi_mpich):
    """PERFKIT_KILLS sets the number of kills."""
    program, kills = (
        compiled("planted.c", here, pypi_mpich),
        int(os.environ.get("PERFKIT_KILLS", 5)),
    )
    options = [
        "--ranks",
        "1,2",
        "--repeat",
        "1000",
        "--out",
        "study",
        "--",
        program,
        "none",
        "0.01",
    ]
    moments, finished = random.Random(7), set()
    for _ in range(kills):
        command = [sys.executable, "-m", "perfkit", "sweep", *options]
        before = set(here.glob("study/.scratch/*"))
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            wait_for(lambda before=before: set(here.glob("study/.scratch/*")) - before)
            time.sleep(moments.uniform(0, 0.7))
            process.kill()
        wait_for(lambda: processes_in(here) == [os.getpid()], 15)
        earlier, finished = finished, assert_whole(here / "study")
        assert earlier <= finished

    repeat = len(finished) // 2 + 2
    study = sweep(program, "none", "0.01", ranks=[1, 2], repeat=repeat)
    assert sorted(keys(study)) == [[ranks, index] for ranks in (1, 2) for index in range(repeat)]
    assert set(study.runs["status"]) == {"ok"}
    assert not list(here.glob("study/.scratch/*"))
