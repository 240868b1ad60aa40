"""An MPI under another name, other PMPI tools, and storage that is full or loses data."""

import fcntl
import os
import shutil
import sys
from pathlib import Path

import pytest
from support import PROGRAMS, execute, unavailable
from sweeping import succeeded, sweep, sweep_mpi4py

from perfkit import load
from perfkit.store.writer import writing
from perfkit.sweep.launch import execute as launching
from perfkit.sweep.launch.mpi import find_mpi

RPATH = f"-Wl,-rpath,{sys.prefix}/lib"
PLANTED = (PROGRAMS / "planted.c", "-pthread", RPATH)


@pytest.mark.parametrize("how", ["linked", "preloaded"])
def test_another_pmpi_tool_keeps_its_report_and_adds_no_calls(here, planted, monkeypatch, how):
    execute("mpicc", "-shared", "-fPIC", PROGRAMS / "site_tool.c", "-o", "libtool.so", RPATH)
    if how == "linked":
        execute("mpicc", *PLANTED, here / "libtool.so", "-o", planted := here / "linked")
    else:
        monkeypatch.setenv("LD_PRELOAD", str(here / "libtool.so"))
    study = succeeded(sweep("sh", "-c", f"echo >> starts; exec {planted} none 0"))
    assert study.source.last_output(1).splitlines() == ["tool: 1 init, 2 barriers"] * 2
    assert set(study.table("mpi")["function"]) == {"MPI_Barrier"}
    assert (here / "starts").read_text() == "\n\n"


def test_an_mpi_is_found_whatever_its_name(here, monkeypatch):
    (here / "lib").mkdir()
    for name, code in {
        "libmpi_gtl.so": "int PMPI_Comm_rank(); int PMPI_Init() { return PMPI_Comm_rank(); }",
        "libvendor_gnu.so": "int PMPI_Init() { return 0; } int PMPI_Comm_rank() { return 0; }",
    }.items():
        execute("cc", "-shared", "-fPIC", "-xc", "-", "-o", here / "lib" / name, input=code)
    libraries = ("-xnone", "-Wl,--no-as-needed", *sorted(here.glob("lib/*")))
    execute("cc", "-xc", "-", *libraries, "-o", "app", input="int main() {}")
    assert find_mpi(["./app"]).library.name == "libvendor_gnu.so"
    shutil.copy("lib/libvendor_gnu.so", "lib/libmpi_nvidia.so")
    monkeypatch.setenv("CRAY_MPICH_DIR", str(here))
    assert find_mpi(["sh", "job.sh"]).library.name == "libmpi_nvidia.so"


def test_a_library_that_communicates_beside_mpi_is_named(here):
    execute("cc", "-shared", "-xc", "-", "-o", "libnccl.so.2", input="int nccl;")
    run = succeeded(sweep_mpi4py("import ctypes; ctypes.CDLL('./libnccl.so.2')")).source.records[0]
    assert "The program loads libnccl." in str(run.warnings)


@pytest.mark.parametrize("damage", [lambda data: data[:-100], lambda data: bytes(512) + data[512:]])
def test_a_damaged_file_of_records_never_counts(here, planted, monkeypatch, damage):
    def spoil(raw):
        (file,) = raw.glob("*.node")
        assert {path.name for path in raw.iterdir() if path.suffix} == {file.name}
        file.write_bytes(damage(file.read_bytes()))

    monkeypatch.setattr(launching, "send_what_is_left", spoil)
    assert "2 of the 2 ranks did not arrive whole" in sweep(planted, "none", 0).runs["cause"].item()


def test_a_study_is_locked_as_far_as_its_file_system_allows(here, monkeypatch, capsys):
    def unsupported(*arguments):
        raise OSError(524, "Unknown error 524")  # as Cray's DVS answers

    monkeypatch.setattr(fcntl, "flock", unsupported)
    other = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    with writing(here / "study"):
        refused = execute(sys.executable, "-c", other, here / "study" / ".lock", status=1)
    assert "BlockingIOError" in refused.stderr and not capsys.readouterr().err
    monkeypatch.setattr(fcntl, "lockf", unsupported)
    with writing(here / "study"):
        assert "has no file locks" in capsys.readouterr().err


def test_a_full_disk_fails_the_run_and_not_the_program(here):
    if os.geteuid() or execute("unshare", "--mount", "true", status=None).returncode:
        unavailable("a small file system needs root")
    Path("fill.py").write_text(
        "import os, subprocess\n"
        "from mpi4py import MPI\n"
        "subprocess.run('cat /dev/zero > /dev/shm/filler', shell=True)\n"
        "for _ in range(5000): MPI.COMM_WORLD.Barrier()\n"
        "os.unlink('/dev/shm/filler'), open('finished', 'w')\n"
    )
    small = 'mount -t tmpfs -o size=40m none /dev/shm && exec "$@"'
    options = ("--ranks", 1, "--trace-events", 9000, "--trace", "--out", "study")
    command = (sys.executable, "-m", "perfkit", "run", *options, "--", sys.executable, "fill.py")
    execute("unshare", "--mount", "sh", "-c", small, "sh", *command, status=1)
    assert (here / "finished").exists()
    assert "had no room" in load("study").runs["cause"].item()
