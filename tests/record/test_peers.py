"""Whom a rank sends to and how much, on any communicator and at any number of ranks."""

from collections import Counter

import numpy as np
import pytest
from support import PROGRAMS, execute
from support import perfkit as typed
from sweeping import succeeded, sweep_mpi4py

from perfkit import load
from perfkit.record.header import parse_header
from perfkit.record.interposer.build import HERE, interposer_for
from perfkit.record.interposer.exports import exports_of
from perfkit.store.records import EVENT, TO_PEER
from perfkit.sweep.collect.raw import RECORD


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    build = ("cc", f"-I{HERE}", PROGRAMS / "many_ranks.c")
    execute(*build, "-DLIBRARY", "-shared", "-fPIC", "-o", library := folder / "libmany.so")
    execute(*build, library, "-o", folder / "program")
    return folder / "program", interposer_for((exports_of(library), None), folder)


@pytest.mark.parametrize(("trace", "ending"), [(0, []), (10**4, []), (10**4, ["unfinalized"])])
@pytest.mark.parametrize("side", [10, 100])
def test_no_rank_is_searched_for_in_the_timed_part(here, simulated, side, trace, ending):
    program, interposer = simulated
    variables = {"LD_PRELOAD": interposer, "PERFKIT_RECORD": here / "r", "PERFKIT_TRACE": trace}
    done = execute(program, side, *ending, env={k: str(v) for k, v in variables.items()})
    timed, afterwards = map(int, done.stdout.split())
    print(f"{side**2:,} ranks: {timed} steps of search while timed, {afterwards:,} in MPI_Finalize")
    assert timed == 0 and (afterwards or ending)

    peers = [*range(side), *range(3, side**2, side), *(rank ^ 1 for rank in range(side))]
    content = next(here.glob("r.*.mpi")).read_bytes()
    totals = np.frombuffer(content, RECORD, 1)["total"][0]
    assert dict(totals[totals[:, 1] == TO_PEER, 2:4].tolist()) == Counter(peers)
    events = np.frombuffer(content[RECORD.itemsize :], EVENT)
    assert events["peer"][events["tag"] > 0].tolist() == (peers if trace else [])
    assert not parse_header(content[: RECORD["header"].itemsize])[0]["lost_events"]


def test_peers_of_any_communicator_are_world_ranks(here):
    source = """
        for size, comm in enumerate((world.Dup(), world.Split(0, -rank)), 1):
            other = 1 - comm.rank
            comm.Sendrecv(bytes(size), other, recvbuf=bytearray(size), source=other)
            comm.Free()
        joined = world.Split(rank).Create_intercomm(0, world, 1 - rank)
        joined.Sendrecv(bytes(4), 0, recvbuf=bytearray(4), source=0)
        for _ in range(1100):  # more than are kept until the end
            comm = world.Split(0, -rank)
            both = [comm.Send_init(bytes(1), rank), comm.Recv_init(bytearray(1), rank)]
            comm.Free(), MPI.Prequest.Startall(both), MPI.Request.Waitall(both)
            for request in both: request.Free()
        """
    messages = succeeded(sweep_mpi4py(source)).table("messages")
    rows = messages[["source", "destination", "bytes"]].to_numpy().tolist()
    assert rows == [[0, 1, 1107], [1, 0, 1107]]


def test_bytes_for_nobody_for_neighbours_in_parts_and_between_unequal_groups(here, pypi_mpich):
    source = """if True:
        from mpi4py import MPI
        world, rank = MPI.COMM_WORLD, MPI.COMM_WORLD.rank
        world.Send(bytes(1000), MPI.PROC_NULL)
        world.Create_cart([3], periods=[True]).Neighbor_alltoall(bytes(10), bytearray(10))
        if rank < 2:
            parts = (world.Precv_init if rank else world.Psend_init)(bytearray(24), 4, 1 - rank, 0)
            parts.Start(), rank or parts.Pready_range(0, 3), parts.Wait()
        own = world.Split(rank > 0)
        joined = own.Create_intercomm(0, world, int(rank == 0))
        counts = [6 // own.size] * own.size
        joined.Reduce_scatter([bytes(24), MPI.INT], [bytearray(4 * counts[0]), MPI.INT], counts)
        """
    python = pypi_mpich / "bin" / "python"  # Open MPI 5.0 hangs on the message in parts
    typed("run", "--ranks", 3, "--timeout", 60, "--out", "study", "--", python, "-c", source)
    sent = load("study").table("mpi").groupby(["function", "rank"])["bytes"].sum()
    assert sent["MPI_Send"].tolist() == [0] * 3
    assert sent["MPI_Neighbor_alltoall"].tolist() == [10] * 3
    assert sent["MPI_Start"].tolist() == [24] * 2
    assert sent["MPI_Reduce_scatter"].tolist() == [24] * 3
