"""Finds how long each MPI call of a trace would last on a described machine.

The model is of the LogGP family. Messages keep the partners that they had in the recording.
"""

from typing import Any

import numpy as np
import pandas as pd

from perfkit.analysis.trace.matching import calls_of
from perfkit.emulation import collectives
from perfkit.emulation.graph import Floats, Graph, Integers
from perfkit.emulation.limits import require_replayable
from perfkit.emulation.machine import Machine
from perfkit.errors import NotReplayableError
from perfkit.store.schema import Operation

TOO_BRIEF_TO_QUEUE = 0.1  # of the latency


class Replay:
    """`matched` is a run's `events`, after `match`."""

    def __init__(self, matched: pd.DataFrame) -> None:
        self.events = matched
        self.function, self.names = pd.factorize(matched["function"])
        require_replayable(matched, self.names)
        self.rank, self.size = matched["rank"].to_numpy(int), matched["bytes"].to_numpy()
        self.ranks = int(self.rank.max()) + 1
        start, finish = matched["start"].to_numpy(), matched["finish"].to_numpy()
        self.calls, self.call = calls_of(self.rank, start)
        self.finish = np.where(finish >= 0, self.call[finish], -1)
        """For each row, the call that waits for it to complete, or -1."""
        self.is_io = self._named("MPI_File_")[self.calls]

    def seconds(self, machine: Machine, per_node: int | None = None, scale: float = 1) -> float:
        """The slowest rank's time outside startup, with CPU time multiplied by `scale`."""
        work, blocked = (self.events[name].to_numpy()[self.calls] for name in ("work", "blocked"))
        work = (work - blocked) * scale + blocked
        timed = (self.events["category"] != "startup").to_numpy()[self.calls]
        spent = work + timed * self.durations(machine, per_node, work, self.is_io & timed)
        return float(np.bincount(self.rank[self.calls], spent).max())

    def durations(self, machine: Machine, per_node: int | None, work: Floats, kept: Any) -> Floats:
        """Of each call, given the `work` before it. Calls that are `kept` last as recorded."""
        node = self.rank // machine.per_node(self.ranks, per_node)
        recorded = (self.events["end"] - self.events["start"]).to_numpy()[self.calls]
        cost = np.where(kept, recorded, machine.call_us / 1e6)
        is_first = np.diff(self.rank[self.calls], prepend=-1) != 0
        # A program may count on more buffering than the machine has, as the recording's MPI gave.
        for eager_bytes in (machine.eager_bytes, np.inf):
            graph = Graph(is_first, work, cost)
            copying = np.zeros(len(node))
            self._add_messages(graph, machine, node, eager_bytes, copying)
            self._add_collectives(graph, machine, node, eager_bytes, copying)
            self._add_copying(graph, copying)
            if (durations := graph.durations()) is not None:
                return durations
        raise NotReplayableError("The ranks' calls deadlock when collectives synchronise them")

    def _add_messages(
        self, graph: Graph, machine: Machine, node: Integers, eager_bytes: float, copying: Floats
    ) -> None:
        operation, partner = (self.events[name].to_numpy() for name in ("operation", "partner"))
        taker = np.flatnonzero((partner >= 0) & (operation != Operation.SEND))
        send, inside, between = partner[taker], machine.inside, machine.between or machine.inside
        far = node[send] != node[taker]
        latency = np.where(far, between.latency, inside.latency)
        size = np.where(operation[taker] == Operation.PROBE, -1, self.size[send])
        seconds = size.clip(0) * np.where(far, between.per_byte, inside.per_byte)
        long = (size > eager_bytes) & ~self._named("MPI_Bsend", "MPI_Ibsend")[send]
        agreed = long | ((size >= 0) & self._named("MPI_Ssend", "MPI_Issend")[send])
        queued = agreed | (far & (seconds > TOO_BRIEF_TO_QUEUE * latency))
        graph.connect(self.call[send], self.finish[taker], latency + seconds, ~queued)

        # Between nodes a message takes both nodes' links, and inside one its receiver copies it.
        send, taker, far, latency, seconds, agreed = (
            column[queued] for column in (send, taker, far, latency, seconds, agreed)
        )
        near = 2 * (self.ranks + self.rank[taker])
        links = np.where(far, 2 * node[send], near), np.where(far, 2 * node[taker], near) + 1
        transfer = graph.add_vertices(seconds, *links)
        graph.connect(self.call[send], transfer, latency)
        graph.connect(self.call[taker], transfer, 0.0, agreed)
        graph.connect(transfer, self.finish[taker], latency * agreed)
        graph.connect(transfer, self.finish[send], latency, agreed)
        copying[taker] = seconds * ~far

    def _add_collectives(
        self, graph: Graph, machine: Machine, node: Integers, eager_bytes: float, copying: Floats
    ) -> None:
        row = np.flatnonzero(self.events["collective"] >= 0)
        collective = self.events["collective"].to_numpy()[row]
        joins = pd.DataFrame(
            {"node": node[row], "bytes": self.size[row], "function": self.function[row]}
        )
        calls = joins.groupby(collective).agg(
            ranks=("bytes", "size"),
            largest=("bytes", "max"),
            total=("bytes", "sum"),
            function=("function", "first"),
        )
        on_nodes = joins.groupby([collective, "node"]).size().groupby(level=0)
        calls = calls.assign(nodes=on_nodes.size(), fullest=on_nodes.max())

        inside, between = np.zeros((2, len(calls)))
        from_root, to_root = np.zeros((2, len(calls)), bool)
        function: Any
        for function, same in calls.groupby("function"):
            kind, at = collectives.kind_of(self.names[function]), same.index
            links = machine.inside, machine.between or machine.inside
            inside[at], between[at] = collectives.cost(kind, same, *links)
            short = same["largest"] <= eager_bytes  # so that senders need not wait
            from_root[at] = short & (kind in collectives.FROM_ROOT)
            to_root[at] = short & (kind in collectives.TO_ROOT)

        is_root = self.rank[row] == self.events["peer"].to_numpy()[row]
        arrival = graph.add_vertices(np.zeros(len(calls)))[collective]
        graph.connect(self.call[row], arrival, 0.0, is_root | ~from_root[collective])
        waits = ~np.where(is_root, from_root[collective], to_root[collective])
        on_file = (graph.cost * self.is_io)[self.call[row]]  # which begins once all have arrived
        graph.connect(arrival, self.finish[row], (inside + between)[collective] + on_file, waits)
        copying[row] = inside[collective] * waits

    def _add_copying(self, graph: Graph, copying: Floats) -> None:
        """Inside a node the ranks' own cores move the data, so that work cannot hide it."""
        row = np.flatnonzero((copying > 0) & (self.finish > self.call))
        begun, ended, worked = self.call[row], self.finish[row], np.cumsum(graph.work)
        copied = np.bincount(ended, copying[row])[ended]
        graph.connect(begun, ended, worked[ended] - worked[begun] + copied)

    def _named(self, *beginnings: str) -> Any:
        return np.array([name.startswith(beginnings) for name in self.names])[self.function]
