"""Replays of written-out traces, against closed forms and against a plain simulation."""

from dataclasses import replace
from math import log2

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit import PerfkitError
from perfkit.analysis.trace.matching import match
from perfkit.emulation.machine import IDEAL, Link, Machine
from perfkit.emulation.replay import Replay
from perfkit.store.schema import Operation

NEAR, FAR = 1e-6, 1e-5  # latencies
FAST, SLOW = 1e-10, 1e-9  # seconds per byte
MACHINE = Machine(name="m", cores_per_node=4, call_us=0, inside=Link(1, 10), between=Link(10, 1))
LONG = 10**6


def call(function, peer=-1, size=0, work=0.0, **more):
    operation = {"Wait": "DONE", "Probe": "PROBE", "Finalize": "NOTHING"}.get(
        function, "COLLECTIVE"
    )
    operation = {"send": "SEND", "recv": "RECEIVE"}.get(function[-4:].lower(), operation)
    known = {"function": f"MPI_{function}", "operation": Operation[operation], "work": work}
    usual = {"comm": 0, "tag": 0, "request": 0, "blocked": 0.0, "category": "communication"}
    return usual | known | {"peer": peer, "bytes": size} | more


def seconds(programs, machine=MACHINE, **options):
    rows = [
        {"rank": rank, "start": index, "end": index + 0.5, **row}
        for rank, program in enumerate(programs)
        for index, row in enumerate(program)
    ]
    return pytest.approx(Replay(match(pd.DataFrame(rows))).seconds(machine, **options))


@pytest.mark.parametrize(
    ("per_node", "size", "one_way"),
    [
        (2, 100, NEAR + 100 * FAST),
        (1, 100, FAR + 100 * SLOW),
        (1, 4000, FAR + 4000 * SLOW),
        (2, LONG, 2 * NEAR + LONG * FAST),
        (1, LONG, 2 * FAR + LONG * SLOW),
    ],
)
def test_ping_pong(per_node, size, one_way):
    ping, pong = [call("Send", 1, size), call("Recv", 1)], [call("Recv", 0), call("Send", 0, size)]
    assert seconds([ping * 10, pong * 10], per_node=per_node) == 20 * one_way


@pytest.mark.parametrize(
    ("function", "size", "waits"),
    [("Send", 8, False), ("Ssend", 0, True), ("Send", 5000, True), ("Bsend", 5000, False)],
)
def test_which_sends_wait_for_a_late_receiver(function, size, waits):
    sender = [call(function, 1, size), call("Finalize", work=2)]
    assert seconds([sender, [call("Recv", 0, work=1)]]) == (3 + NEAR + size * FAST if waits else 2)


def test_a_probe_waits_for_the_message():
    prober = [call("Probe", 0), call("Recv", 0, work=1)]
    assert seconds([[call("Send", 1, 8, work=1)], prober]) == 2 + NEAR


def test_work_hides_a_transfer_between_nodes_but_not_a_copy_inside_one():
    def program(peer):
        posted = [call("Irecv", peer, request=1), call("Isend", peer, 100 * LONG, request=2)]
        return [*posted, call("Wait", peer, request=1, work=1), call("Wait", request=2)]

    assert seconds([program(1), program(0)], per_node=1) == 1
    assert seconds([program(1), program(0)], per_node=2) == 1 + 100 * LONG * FAST


@pytest.mark.parametrize(("apart", "total"), [(0, 4 * LONG * SLOW), (0.1, 0.3 + LONG * SLOW)])
def test_a_nodes_ranks_share_its_link_when_they_send_together(apart, total):
    senders = [[call("Send", 4 + n, LONG, work=apart * (3 - n))] for n in range(4)]
    assert seconds([*senders, *([call("Recv", n)] for n in range(4))]) == total + 2 * FAR


def test_sends_that_count_on_buffering_do_not_deadlock():
    programs = [[call("Send", peer, 8000), call("Recv", peer)] for peer in (1, 0)]
    assert seconds(programs) == NEAR + 8000 * FAST


@pytest.mark.parametrize("ranks", [8, 64])
def test_collectives_on_one_rank_per_node(ranks):
    steps, share = log2(ranks), 1 - 1 / ranks
    for function, size, expected in [
        ("Barrier", 0, steps * FAR),
        ("Allreduce", 8, steps * (FAR + 8 * SLOW)),
        ("Allreduce", 100 * LONG, 2 * steps * FAR + 2 * share * 100 * LONG * SLOW),
        ("Allgatherv", LONG, steps * FAR + (ranks - 1) * LONG * SLOW),
        ("Alltoall", ranks * LONG, (ranks - 1) * (FAR + LONG * SLOW)),
    ]:
        assert seconds([[call(function, size=size)]] * ranks, per_node=1) == expected


def test_collectives_take_a_stage_inside_nodes_and_keep_to_their_communicator():
    assert seconds([[call("Barrier")]] * 16) == 2 * NEAR + 2 * FAR
    assert seconds([[call("Barrier", comm=rank // 4)] for rank in range(16)]) == 2 * NEAR
    assert seconds([[call("Barrier", comm=rank % 4)] for rank in range(16)]) == 2 * FAR


def test_only_those_who_need_a_short_collectives_data_wait():
    def total(function, late):
        works = [(1, 0) if rank == late else (0, 2) for rank in range(2)]
        programs = [[call(function, 0, 8, a), call("Finalize", work=b)] for a, b in works]
        return seconds(programs, IDEAL)

    assert (total("Bcast", 0), total("Bcast", 1)) == (3, 2)
    assert (total("Reduce", 0), total("Reduce", 1)) == (2, 3)


def test_core_speed_spares_blocked_time_and_file_access():
    program = [call("File_write", work=3, blocked=1, operation=Operation.NOTHING)]
    assert seconds([program], scale=0.5) == 1 + 1 + 0.5


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ([call("Put")], "one-sided"),
        ([call("Ineighbor_alltoall")], "without its partners"),
        ([call("Allreduce_init")], "persistent collectives"),
        ([call("Barrier", work=None), call("Barrier")], "from a thread"),
        ([call("Recv", 0)], "no recorded call sent"),
        ([call("Recv", 0), call("Send", 0)], "deadlock"),
    ],
)
def test_refusals(program, cause):
    with pytest.raises(PerfkitError, match=cause):
        seconds([program])


RANK, WORK = st.integers(0, 5), st.floats(0, 1e-4)


@given(st.lists(st.tuples(RANK, RANK, st.integers(0, 1000), WORK, WORK), min_size=1, max_size=30))
def test_any_blocking_program_agrees_with_a_plain_simulation(messages):
    """A message from a rank to itself stands for a barrier."""
    clocks, programs, cost = [0.0] * 6, [[] for _ in range(6)], 2e-7
    for source, target, size, before_send, before_receive in messages:
        if source == target:
            clocks = [max(clocks) + 2 * NEAR + FAR] * 6
            for program in programs:
                program.append(call("Barrier"))
            continue
        flight = NEAR + size * FAST if source // 4 == target // 4 else FAR + size * SLOW
        arrival = clocks[source] + before_send + flight
        clocks[source] += before_send + cost
        clocks[target] = max(clocks[target] + before_receive + cost, arrival)
        programs[source].append(call("Send", target, size, before_send))
        programs[target].append(call("Recv", source, size, before_receive))
    programs = [[*program, call("Finalize")] for program in programs]
    assert seconds(programs, replace(MACHINE, call_us=0.2)) == max(clocks) + cost
