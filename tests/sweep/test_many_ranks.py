"""A large run, made of copies of a real rank's raw files on hosts with their own clocks."""

import re
import struct
from pathlib import Path

import pytest
from sweeping import succeeded, sweep, sweep_python

import perfkit
from perfkit.record.header import FIELDS, MOMENTS
from perfkit.record.packing import pack
from perfkit.store.writer import StudyWriter, writing
from perfkit.sweep.collect.raw import RECORD, offset_of
from perfkit.sweep.collect.run import collect
from perfkit.sweep.launch import supervisor
from perfkit.sweep.launch.files import Launch, Outcome
from perfkit.sweep.records import rank_files

RANKS = 3600


def copy_rank(facts, record, raw, rank):
    host, ahead = f"node{rank // 64}", rank // 64 * 1000
    facts = facts | {"rank": rank, "host": host, "host_busy_seconds": 0}
    facts |= dict.fromkeys(("cores", "physical_cores"), (rank % 64,))
    facts |= {"start": facts["start"] + ahead, "end": facts["end"] + ahead}
    (raw / f"{host}-{rank}.rank").write_text(f"{facts}\n")
    head = dict(zip(FIELDS, struct.unpack_from(f"{len(FIELDS)}q", record), strict=True))
    head |= {name: head[name] + ahead * 10**9 for name in MOMENTS if head[name]}
    head |= {"rank": rank, "size": RANKS, "long_calls": 0}
    with (raw / f"{host}-{rank}.{facts['pid']}.mpi").open("wb") as file:
        file.truncate(RECORD.itemsize)
        file.write(struct.pack(f"{len(FIELDS)}q", *head.values()))
        file.seek(offset_of("library"))
        file.write(record[offset_of("library") :][:256])
        file.seek(offset_of("total"))
        file.write(record[offset_of("total") : offset_of("total") + 4096])


def test_on_a_cluster_supervisors_run_from_one_copy_on_each_node(here, monkeypatch):
    monkeypatch.setattr(supervisor, "MANY_RANKS", 2)
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.setenv("odd%name", "kept")  # which some shells drop
    monkeypatch.setenv("LD_LIBRARY_PATH", "/own")
    source = """
        import os
        from mpi4py import MPI
        assert (os.environ["odd%name"], os.environ["LD_LIBRARY_PATH"]) == ("kept", "/own")
        import perfkit.units  # which the node's copy lacks
        assert os.environ["PYTHONPATH"].startswith(("/dev/shm/", "/tmp/perfkit-"))
        with perfkit.region("work"): print(os.readlink(f"/proc/{os.getppid()}/exe"))
        """
    study = succeeded(sweep_python(source))
    (python,) = set(re.findall(r"/\S+?/bin/python[\d.]*", study.source.last_output(1)))
    assert python.startswith(("/dev/shm/", "/tmp/perfkit-")) and "work" in set(
        study.timings["region"]
    )
    assert not Path(python).parent.parent.exists()


def test_3600_ranks_leave_as_few_files_as_one(here, planted, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(StudyWriter, "_tidy", lambda self, run: None)
        small = sweep(planted, "none", 0.1, ranks=1)
    (files,) = rank_files(next(here.glob("study/.scratch/*/raw")))
    record = files.by_pid("mpi")[files.facts["pid"]].read(0, offset_of("long_call"))

    with writing(here / "large") as study:
        number = study.begin_run()
        (raw := study.layout.scratch(number) / "raw").mkdir()
        for first in range(0, RANKS, 64):
            (node := here / f"node{first}").mkdir()
            for rank in range(first, min(RANKS, first + 64)):
                copy_rank(files.facts, record, node, rank)
            pack(node, raw / f"{first}.node")
        known = {"run": number, "series": "strong", "ranks": RANKS, "nodes": None, "threads": 1}
        launch = Launch(known, [], ".", "", {})
        run, tables = collect(study, launch, Outcome(0, wall_seconds=1, exit_code=0))
        study.finish_run(run, tables)

    assert (run.cause, run.warnings, run.nodes) == (None, [], 57)
    assert run.seconds == pytest.approx(small.runs["seconds"][0], abs=1e-6)
    assert perfkit.load("large").timings["rank"].nunique() == RANKS
    assert len([path for path in (here / "large").rglob("*") if path.is_file()]) < 10
