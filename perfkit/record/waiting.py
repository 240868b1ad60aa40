"""Reports a node on which every rank that is still running has long been in one MPI call.

The rank's supervisor loads this file, so it imports nothing of perfkit. The reports of all nodes
come together in sweep/launch/stall.py.
"""

import marshal
import time

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from collections.abc import Callable

    from perfkit.record.node import NodeFolder

    Reader = Callable[[int], tuple[dict[str, int], str]]


def watch(node: "NodeFolder", read_header: "Reader", pause: float, least: float) -> None:
    """Look every `pause` seconds. From `least` seconds without a change, renew a report.

    One rank watches for its whole node. When it ends, another takes over.
    """
    report = f"{node.raw}/waiting/{node.name}"
    before, looks, watching = None, 0, False  # looks are counted, since a job may be suspended
    while True:
        time.sleep(pause)
        try:
            watching = watching or node.turn("watching") >= 0
            ranks, heads = _waiting_ranks(node, read_header)
            calls = sorted(head["call_start"] for head in heads)
            before, looks = calls, looks + 1 if calls and calls == before else 0
            if looks * pause >= least:
                node.send_so_far(f"waiting-{calls[-1]}")  # which shows where the ranks are
                finalizing = all(head["finalize_start"] for head in heads)
                facts = {"ranks": ranks, "call": calls[-1], "finalizing": finalizing}
                with open(report, "wb") as file:
                    file.write(marshal.dumps(facts | {"seconds": looks * pause}))
        except OSError:  # a report that is not renewed counts for nothing
            before = None


def _waiting_ranks(node: "NodeFolder", read_header: "Reader") -> tuple[int, list[dict[str, int]]]:
    """The number of ranks; and the headers of those that are running, if they all wait."""
    ranks = node.stems(".rank")
    running, heads = set(ranks) - set(node.stems(".succeeded")), {}
    for process in node.stems(".mpi"):
        with open(f"{node.path}/{process}.mpi", "rb", buffering=0) as file:
            head = read_header(file.fileno())[0]
        if (rank := process.partition(".")[0]) in running and head["waiting"]:
            heads[rank] = head
    return len(ranks), list(heads.values()) if len(heads) == len(running) else []
