"""A deadlock ends by itself, and a slow run that looks like one does not."""

import pytest
from support import compiled
from sweeping import succeeded, sweep, sweep_mpi4py

from perfkit.sweep.launch import deadlock

SOON = {"deadlock_after": 0.3, "timeout": 30}


def test_a_deadlock_ends_with_no_option_and_the_sweep_goes_on(here, planted, monkeypatch):
    monkeypatch.setattr(deadlock, "LEAST_SECONDS", 0.3)
    causes = sweep(planted, "forgotten", ranks=[1, 2], timeout=30).runs["cause"]
    assert causes.isna().tolist() == [True, False]
    assert causes[1].startswith("Stopped in a deadlock")
    assert "Rank 0 was outside any region (MPI_Barrier)" in causes[1]
    assert "Rank 1 was outside any region (MPI_Finalize)" in causes[1]


def test_behind_a_script_with_mpich(here, pypi_mpich):
    compiled("planted.c", here, pypi_mpich)
    (here / "go.sh").write_text("./planted deadlock | cat")
    cause = sweep("sh", "go.sh", **SOON).runs["cause"].item()
    assert "Stopped in a deadlock" in cause
    assert "Ranks 0-1 were outside any region (MPI_Recv)" in cause


def test_idle_threads_do_not_hide_one(here):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor()
        pool.submit(int).result()
        with perfkit.region("halo"):
            world.Allreduce(MPI.IN_PLACE, bytearray(1), MPI.BOR) if rank else world.recv()
        """
    cause = sweep_mpi4py(source, **SOON).runs["cause"]
    assert "Stopped in a deadlock" in cause.item()
    assert "Rank 0 was in 'halo' (MPI_Mprobe). Rank 1 was in 'halo' (MPI_Allreduce)" in cause.item()


def test_slow_runs_with_every_rank_inside_mpi_go_on(here):
    source = """
        import threading
        slow = MPI.Op.Create(lambda *_: time.sleep(0.8), commute=True)
        world.Allreduce(MPI.IN_PLACE, bytearray(1), slow)

        answer = threading.Timer(0.8, world.send, (1, 1 - rank))
        answer.start(), world.recv(), answer.join()

        end = time.monotonic() + 0.8
        while world.bcast(time.monotonic() < end):
            pass

        time.sleep(0.8 * rank), world.Barrier()
        world.Iallreduce(MPI.IN_PLACE, sum := bytearray(1), slow).Wait()
        """
    assert succeeded(sweep_mpi4py(source, **SOON)).runs["seconds"].item() > 3.9


def test_mpi_io_may_take_any_time(here, pypi_mpich):
    source = """
        import os, subprocess
        os.mkfifo(f"pipe{rank}")
        subprocess.Popen(f"sleep 1; : > pipe{rank}", shell=True)
        MPI.File.Open(MPI.COMM_SELF, f"pipe{rank}")
        """
    study = sweep_mpi4py(source, python=pypi_mpich / "bin" / "python", **SOON)
    assert succeeded(study).runs["io"].item() == pytest.approx(1, abs=0.3)
