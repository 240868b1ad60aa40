"""The one message matcher: pairs sends with receives, and finds who waited for whom."""

from typing import Any

import numpy as np
import pandas as pd

from perfkit.store.schema import Operation

POLLS = ("MPI_Test", "MPI_Testall", "MPI_Testany", "MPI_Testsome", "MPI_Iprobe", "MPI_Improbe")
_CHANNEL = ["comm", "source", "destination", "tag"]


def match(events: pd.DataFrame) -> pd.DataFrame:
    """Add three columns of row positions to one run's `events`, with -1 where there is none.

    `finish`: the row at which an operation completed, which is its own row if it is blocking.
    `partner`: a send's receive, or the send that a receive or a probe found.
    `meeting`: a number that the rows of one collective call share.
    A receive's `peer`, `tag` and `bytes` become those of the message that arrived.
    """
    events = events.reset_index(drop=True)
    operation = events["operation"].to_numpy()
    finish = _finishes(events)
    arrived = (operation == Operation.RECEIVE) & (finish >= 0)
    actual = {name: events[name].to_numpy().copy() for name in ("peer", "tag", "bytes")}
    for column in actual.values():
        column[arrived] = column[finish[arrived]]
    events = events.assign(**actual, finish=finish)

    joins = events[operation == Operation.JOIN]
    turn = joins.groupby(["rank", "comm"]).cumcount()
    meeting = joins.groupby([joins["comm"], turn]).ngroup().reindex(events.index, fill_value=-1)
    return events.assign(partner=_partners(events), meeting=meeting)


def _finishes(events: pd.DataFrame) -> Any:
    """A request's handle is reused, so a completion belongs to the latest operation that had it."""
    finish = np.where(events["request"] == 0, np.arange(len(events)), -1)
    rows = events[events["request"] != 0]
    done = rows["operation"] == Operation.DONE
    begun = rows.index.to_series().where(~done).groupby([rows["rank"], rows["request"]]).ffill()
    first = begun[done].dropna().drop_duplicates()
    finish[first.to_numpy(int)] = first.index
    return finish


def _partners(events: pd.DataFrame) -> Any:
    """MPI keeps messages in order on a channel, so the nth receive takes the nth send."""
    rows = events[["rank", "comm", "peer", "tag", "operation"]][events["peer"] >= 0]
    rows = rows.assign(row=rows.index)
    sends = rows[rows["operation"] == Operation.SEND]
    sends = sends.rename(columns={"rank": "source", "peer": "destination"})
    sends["turn"] = sends.groupby(_CHANNEL).cumcount()
    takers = rows[rows["operation"].isin([Operation.RECEIVE, Operation.PEEK])]
    takers = takers.rename(columns={"rank": "destination", "peer": "source"})
    takers["takes"] = takers["operation"] == Operation.RECEIVE
    takers["turn"] = takers.groupby(_CHANNEL)["takes"].cumsum() - takers["takes"]

    pairs = takers.merge(sends, on=[*_CHANNEL, "turn"], suffixes=("", "_send"))
    partner = np.full(len(events), -1)
    partner[pairs["row"]] = pairs["row_send"]
    partner[pairs["row_send"][pairs["takes"]]] = pairs["row"][pairs["takes"]]
    return partner


def waits(matched: pd.DataFrame) -> pd.DataFrame:
    """For each call that waited: its row, and the `late_rank` that it waited `seconds` for.

    A call waits until the last call that it depends on begins: the other side of a message, or
    the last rank to join a collective. One that begins after it has ended cannot have held it up.
    """
    start, end, rank = (matched[name].to_numpy() for name in ("start", "end", "rank"))
    paired = matched[matched["partner"] >= 0]
    joins = matched[matched["meeting"] >= 0]
    last = joins.groupby("meeting")["start"].idxmax()
    roots = joins[joins["rank"] == joins["peer"]].reset_index().set_index("meeting")["index"]
    rooted = joins[joins["meeting"].isin(roots.index)]

    row = np.concatenate([paired["finish"], joins["finish"], rooted["finish"]])
    awaited = [paired["partner"], joins["meeting"].map(last), rooted["meeting"].map(roots)]
    late = np.concatenate(awaited).astype(int)
    held = (row >= 0) & (start[late] <= end[row]) & (rank[late] != rank[row])
    call = np.cumsum((np.diff(start, prepend=np.nan) != 0) | (np.diff(rank, prepend=-1) != 0))
    causes = pd.Series(late[held], call[row[held]]).iloc[np.argsort(start[late[held]])]
    causes = causes[~causes.index.duplicated(keep="last")]

    # Polls that found nothing were waiting for the same thing as the call that follows them.
    polls = matched["function"].isin(POLLS) & (matched["operation"] == Operation.NOTHING)
    served = pd.Series(call).mask(polls).groupby(rank).bfill()
    cause = served.map(causes)[np.diff(call, prepend=0) > 0].dropna().astype(int)
    row, late = cause.index.to_numpy(), cause.to_numpy()
    seconds = np.minimum(start[late], end[row]) - start[row]
    found: pd.DataFrame = matched.iloc[row].assign(late_rank=rank[late], seconds=seconds)
    return found[found["seconds"] > 0]
