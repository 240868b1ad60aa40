"""The matcher against hand-built traces, and against a plain queue per channel."""

from collections import defaultdict, deque

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit.analysis.trace.matching import match, waits
from perfkit.store.schema import Operation

NOTHING, SEND, RECEIVE, PROBE, COLLECTIVE, DONE = Operation


def trace(*rows):
    """Rows of rank, start, end, function, operation, peer, and optionally tag and request."""
    columns = ["rank", "start", "end", "function", "operation", "peer", "tag", "request"]
    events = pd.DataFrame([(*row, 0, 0)[:8] for row in rows], columns=columns)
    events = events.astype({"start": float, "end": float}).assign(comm=1, bytes=8)
    return match(events.sort_values("rank", kind="stable"))


def waited(events):
    return waits(events).groupby(["rank", "late_rank"])["seconds"].sum().to_dict()


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(0, 1)), min_size=1),
    st.randoms(),
)
def test_messages_pair_in_order_on_each_channel(messages, random):
    received = random.sample(messages, len(messages))
    sends = [(a, i, i, "MPI_Send", SEND, b, tag) for i, (a, b, tag) in enumerate(messages)]
    receives = [
        (b, 999 + i, 999 + i, "MPI_Recv", RECEIVE, a, tag) for i, (a, b, tag) in enumerate(received)
    ]
    events = trace(*sends, *receives)

    queues = defaultdict(deque)
    for row in events[events["operation"] == SEND].itertuples():
        queues[row.rank, row.peer, row.tag].append(row.Index)
    for row in events[events["operation"] == RECEIVE].itertuples():
        assert row.partner == queues[row.peer, row.rank, row.tag].popleft()


def test_a_wait_on_two_receives_lasts_until_the_later_send():
    events = trace(
        (0, 0, 0.1, "MPI_Irecv", RECEIVE, -1, -1, 71),
        (0, 0.2, 0.3, "MPI_Irecv", RECEIVE, 2, 0, 72),
        (0, 1, 6, "MPI_Waitall", DONE, 1, 0, 71),
        (0, 1, 6, "MPI_Waitall", DONE, 2, 0, 72),
        (1, 5, 5.5, "MPI_Send", SEND, 0),
        (2, 3, 3.5, "MPI_Send", SEND, 0),
    )
    assert waited(events) == {(0, 1): 4}


def test_polls_probes_and_late_receivers():
    events = trace(
        (0, 0, 1, "MPI_Iprobe", NOTHING, 0),
        (0, 2, 4, "MPI_Iprobe", NOTHING, 0),
        (0, 4.1, 4.2, "MPI_Iprobe", PROBE, 1),
        (0, 7, 8, "MPI_Recv", RECEIVE, 1),
        (1, 3.5, 8, "MPI_Ssend", SEND, 0),
    )
    assert waited(events) == pytest.approx({(0, 1): 2.5, (1, 0): 3.5})


def test_a_broadcast_waits_for_its_root_and_a_barrier_for_everyone():
    events = trace(
        *[(0, 2, 2.5, "MPI_Bcast", COLLECTIVE, 0), (0, 3, 10, "MPI_Barrier", COLLECTIVE, -1)],
        *[(1, 0, 2.5, "MPI_Bcast", COLLECTIVE, 0), (1, 4, 10, "MPI_Barrier", COLLECTIVE, -1)],
        *[(2, 8, 8.5, "MPI_Bcast", COLLECTIVE, 0), (2, 9, 10, "MPI_Barrier", COLLECTIVE, -1)],
    )
    assert waited(events) == {(0, 2): 6, (1, 0): 2, (1, 2): 5}
