import io
import json
import os
import subprocess
import tarfile
import tempfile
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import mpi_python

from perfkit.ensemble.staging import broadcast
from perfkit.ensemble.staging.archives import BLOCK, pack, unpack

NAMES = st.text("abé ;$", min_size=1, max_size=3) | st.just("long" * 40)
SIZES = st.sampled_from([0, 1, 511, 512, 513, BLOCK - 512, BLOCK + 1])


def copy(source, folder):
    blocks = []
    read = pack(str(source), blocks.append)
    folder.mkdir()
    unpack(iter(blocks), str(source), folder)
    return read


def content(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@settings(max_examples=20)
@given(
    st.dictionaries(st.tuples(NAMES, NAMES), SIZES, max_size=4),
    st.sampled_from(["", ".tar", ".TGZ"]),
)
def test_copies_equal_the_original(files, suffix):
    with tempfile.TemporaryDirectory() as name:
        original = Path(name, "set")
        original.mkdir()
        for place, size in files.items():
            original.joinpath(place[0]).mkdir(exist_ok=True)
            original.joinpath(*place).write_bytes((os.urandom(999) * 1100)[:size])
        source = original.with_suffix(suffix)
        if suffix:
            flags = "cf" if suffix == ".tar" else "czf"
            subprocess.run(["tar", flags, source, "-C", name, "set"], check=True)
        read = copy(source, Path(name, "copy"))
        assert content(Path(name, "copy")) == content(original)
        assert read == (source.stat().st_size if suffix else sum(files.values()))


def archive(path, mode="w", **members):
    with tarfile.open(path, mode) as tar:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text))
    return path


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:1024], lambda b: b[:1600], lambda b: b[:1024] + b"?" + b[1025:]],
    ids=["cut between members", "cut in a member", "a bad header"],
)
def test_a_damaged_archive_is_never_taken_for_a_short_one(tmp_path, damage):
    path = archive(tmp_path / "a.tar", first=b"1" * 100, second=b"2" * 100)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(tarfile.ReadError):
        copy(path, tmp_path / "copy")


@pytest.mark.parametrize("old_python", [False, True])
def test_nothing_is_written_outside_the_copy(tmp_path, monkeypatch, old_python):
    if old_python:
        monkeypatch.delattr(tarfile, "data_filter")
        monkeypatch.setattr(tarfile.TarFile, "extraction_filter", lambda _, member, __: member)
    copy(archive(tmp_path / "fine.tar", **{"in/side": b"x"}), tmp_path / "fine")
    assert content(tmp_path / "fine") == {Path("in/side"): b"x"}
    with pytest.raises(tarfile.TarError):
        copy(archive(tmp_path / "a.tar", **{"../outside": b"x"}), tmp_path / "copy")
    assert not (tmp_path / "outside").exists()


def test_a_reader_that_fills_its_queue_before_the_sender_goes_on(tmp_path, monkeypatch):
    class ReaderFirst(ThreadPoolExecutor):
        def submit(self, *work):
            wait([future := super().submit(*work)], 0.2)
            return future

    def send():
        alone = SimpleNamespace(rank=0, Bcast=len)
        sizes.extend(map(len, broadcast.Transfer(str(source), alone).blocks()))

    monkeypatch.setattr(broadcast, "ThreadPoolExecutor", ReaderFirst)
    source, sizes = tmp_path / "set.tar", []
    source.write_bytes(bytes(BLOCK * broadcast.BLOCKS_AHEAD))
    sender = threading.Thread(target=send, daemon=True)
    sender.start(), sender.join(10)
    assert sizes == [BLOCK] * broadcast.BLOCKS_AHEAD


def test_memory_does_not_grow_with_the_data(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(64 * BLOCK)
    header = tarfile.TarInfo("large")
    header.size = 64 * BLOCK
    blocks = (bytes(BLOCK) if number else header.tobuf() for number in range(66))
    (tmp_path / "copy").mkdir()
    tracemalloc.start()
    pack(str(tmp_path / "large"), len)
    unpack(blocks, "large", tmp_path / "copy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (tmp_path / "copy" / "large").stat().st_size == 64 * BLOCK
    assert peak < 8 * BLOCK


FAULTS = """
import json
from pathlib import Path
from mpi4py import MPI
from perfkit.ensemble.staging.broadcast import stage

class Noisy(MPI.Intracomm):
    def Bcast(self, block):
        super().Bcast(block)
        if self.rank == 2 and len(block) > 5000:
            block[5000] ^= 1

def attempt(source, root, world=MPI.COMM_WORLD):
    return stage({"data": [source]}, Path(root, str(world.rank)), world)["problems"]

problems = {
    "noisy": attempt("good.tgz", "noisy", Noisy(MPI.COMM_WORLD)),
    "no disk": attempt("good.tgz", "good.tgz/disk" if MPI.COMM_WORLD.rank == 0 else "disk"),
    "rotten": attempt("rotten.tgz", "rotten"),
}
if MPI.COMM_WORLD.rank == 0:
    print(json.dumps(problems))
"""


def test_a_fault_costs_only_the_copies_that_it_touches(here):
    noise = os.urandom(3 * BLOCK)
    packed = bytearray(archive(here / "good.tgz", "w:gz", noise=noise).read_bytes())
    packed[len(packed) // 2] ^= 1
    (here / "rotten.tgz").write_bytes(packed)
    problems = json.loads(mpi_python(3, "-c", FAULTS).stdout)

    assert problems["noisy"][:2] == [None, None] and "checksum" in problems["noisy"][2]
    assert "--local" in problems["no disk"][0] and problems["no disk"][1:] == [None, None]
    assert all("CRC check failed" in problem for problem in problems["rotten"])
    kept = sorted(str(path.relative_to(here).parent.parent) for path in here.glob("*/?/data/noise"))
    assert kept == ["disk/1", "disk/2", "noisy/0", "noisy/1"]
    assert all((here / copy / "data" / "noise").read_bytes() == noise for copy in kept)
