"""The one message matcher: pairs sends with receives, and finds who waited for whom."""

from typing import Any

import numpy as np
import pandas as pd

from perfkit.store.schema import NEIGHBOUR_TAG, Operation

POLLS = ("MPI_Test", "MPI_Testall", "MPI_Testany", "MPI_Testsome", "MPI_Iprobe", "MPI_Improbe")


def match(events: pd.DataFrame) -> pd.DataFrame:
    """Add three columns of row positions to one run's `events`, with -1 where there is none.

    `finish`: the row at which an operation completed, which is its own row if it is blocking.
    `partner`: a send's receive, or the send that a receive or a probe found.
    `collective`: a number that the rows of one collective call share.
    A receive's `peer`, `tag` and `bytes` become those of the message that arrived.
    """
    events = events.reset_index(drop=True)
    operation, rank, comm, request = _arrays(events, "operation", "rank", "comm", "request")
    finish = _finishes(operation, rank, request)
    # A neighbourhood collective's messages share one request, which its last row has taken.
    shared = (events["tag"].to_numpy() == NEIGHBOUR_TAG) & (request != 0)
    shared &= operation != Operation.DONE
    calls, call = calls_of(rank[shared], events["start"].to_numpy()[shared])
    finish[shared] = finish[shared][np.append(calls[1:], len(call))[call] - 1]
    arrived = np.flatnonzero((operation == Operation.RECEIVE) & (finish >= 0) & ~shared)
    actual = {name: events[name].to_numpy().copy() for name in ("peer", "tag", "bytes")}
    for column in actual.values():
        column[arrived] = column[finish[arrived]]

    collective, joins = np.full(len(events), -1), np.flatnonzero(operation == Operation.COLLECTIVE)
    turn = _earlier(_groups(rank[joins], comm[joins]), True)
    collective[joins] = _groups(comm[joins], turn)
    partner = _partners(operation, rank, comm, actual["peer"], actual["tag"])
    added = actual | {"finish": finish, "partner": partner, "collective": collective}
    return pd.DataFrame({name: events[name] for name in events.columns} | added, copy=False)


def _finishes(operation: Any, rank: Any, request: Any) -> Any:
    """A request's handle is reused, so a completion belongs to the latest operation that had it."""
    finish, rows = np.where(request == 0, np.arange(len(request)), -1), np.flatnonzero(request)
    handle = _groups(rank[rows], request[rows])
    order = _order(handle)
    rows, done = rows[order], operation[rows[order]] == Operation.DONE
    completes = done[1:] & ~done[:-1] & (np.diff(handle[order]) == 0)
    finish[rows[:-1][completes]] = rows[1:][completes]
    return finish


def _partners(operation: Any, rank: Any, comm: Any, peer: Any, tag: Any) -> Any:
    """MPI keeps messages in order on a channel, so the nth receive takes the nth send."""
    messages = (Operation.SEND, Operation.RECEIVE, Operation.PROBE)
    rows = np.flatnonzero(np.isin(operation, messages) & (peer >= 0))
    sends, takes = operation[rows] == Operation.SEND, operation[rows] == Operation.RECEIVE
    ends = rank[rows], peer[rows]
    channel = _groups(comm[rows], np.where(sends, *ends), np.where(~sends, *ends), tag[rows])
    sent = np.bincount(channel[sends], minlength=len(rows))
    turn = _earlier(channel, takes)
    found = ~sends & (turn < sent[channel])
    by_channel = rows[sends][_order(channel[sends])]
    partner = np.full(len(operation), -1)
    partner[rows[found]] = by_channel[((np.cumsum(sent) - sent)[channel] + turn)[found]]
    partner[partner[rows[found & takes]]] = rows[found & takes]
    return partner


def calls_of(rank: Any, start: Any) -> tuple[Any, Any]:
    """The first row of each call, and the call of each row. A call's rows share their start."""
    opens = (np.diff(start, prepend=np.nan) != 0) | (np.diff(rank, prepend=-1) != 0)
    return np.flatnonzero(opens), np.cumsum(opens) - 1


def waits(matched: pd.DataFrame) -> pd.DataFrame:
    """For each call that waited: its row, and the `late_rank` that it waited `seconds` for.

    A call waits until the last call that it depends on begins: the other side of a message, or
    the last rank to join a collective. One that begins after it has ended cannot have held it up.
    """
    start, end, rank = _arrays(matched, "start", "end", "rank")
    calls, call = calls_of(rank, start)
    row, late = _dependencies(matched)
    held = (row >= 0) & (start[late] <= end[row]) & (rank[late] != rank[row])
    cause = _latest(late[held], start, call[row[held]], len(calls))

    # Polls that found nothing were waiting for the same thing as the call that follows them.
    polls = matched["function"].isin(POLLS) & (matched["operation"] == Operation.NOTHING)
    goes_on = polls.to_numpy()[calls] & (np.diff(rank[calls], append=-1) == 0)
    served = np.flatnonzero(~goes_on)
    late = np.repeat(cause[served], np.diff(served, prepend=-1))
    seconds = np.minimum(start[late], end[calls]) - start[calls]
    waited = (late >= 0) & (seconds > 0)
    found: pd.DataFrame = matched.iloc[calls[waited]]
    return found.assign(late_rank=rank[late[waited]], seconds=seconds[waited])


def _dependencies(matched: pd.DataFrame) -> tuple[Any, Any]:
    """Pairs of rows: one that completes an operation, and one that it may have waited for."""
    start, rank, peer = _arrays(matched, "start", "rank", "peer")
    finish, partner, collective = _arrays(matched, "finish", "partner", "collective")
    paired, joins = np.flatnonzero(partner >= 0), np.flatnonzero(collective >= 0)
    roots, collectives = joins[rank[joins] == peer[joins]], collective.max(initial=-1) + 1
    last, root = (_latest(rows, start, collective[rows], collectives) for rows in (joins, roots))
    rooted = joins[root[collective[joins]] >= 0]
    late = np.concatenate([partner[paired], last[collective[joins]], root[collective[rooted]]])
    return finish[np.concatenate([paired, joins, rooted])], late


def _latest(rows: Any, start: Any, group: Any, groups: int) -> Any:
    """For each group, the one of its rows that starts last, or -1."""
    moment, latest = np.full(groups, -np.inf), np.full(groups, -1)
    np.maximum.at(moment, group, start[rows])
    is_last = start[rows] == moment[group]
    latest[group[is_last]] = rows[is_last]
    return latest


def _arrays(table: pd.DataFrame, *names: str) -> list[Any]:
    return [table[name].to_numpy() for name in names]


def _groups(*keys: Any) -> Any:
    """Numbers from 0 up, equal where all keys are."""
    group = np.zeros(len(keys[0]), int)
    for codes, values in map(pd.factorize, keys):
        group = pd.factorize(group * len(values) + codes)[0]
    return group


def _order(group: Any) -> Any:
    """NumPy sorts short integers in linear time."""
    return np.argsort(group.astype(np.min_scalar_type(group.max(initial=0))), kind="stable")


def _earlier(group: Any, counts: Any) -> Any:
    """For each row, how many earlier rows of its group count."""
    ones = pd.Series(np.broadcast_to(counts, len(group)), dtype=int)
    return (ones.groupby(group).cumsum() - ones).to_numpy()
