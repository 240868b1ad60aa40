"""Tells when every rank of a run has long been in one MPI call, from record/waiting.py's reports.

That may be a deadlock, or a call that takes long. Only the user can say which.
"""

import marshal
from contextlib import suppress
from pathlib import Path
from typing import Any

from perfkit.record.node import succeeded_ranks
from perfkit.sweep.launch.files import Launch

NOTICE_SECONDS = 60
LOOKS = 10  # within that time


class StallWatch:
    def __init__(self, launch: Launch, raw: Path) -> None:
        self.launch, self.raw = launch, raw
        self.least = min(launch.deadlock_after or NOTICE_SECONDS, NOTICE_SECONDS)
        self.pause = self.least / LOOKS
        self.was_told = False
        self.earlier: dict[str, dict[str, Any]] = {}

    def seconds(self) -> float:
        """For how long all ranks have waited, or 0.

        Reports may be old. Once all are renewed, there was a time when they all held.
        """
        reports = self._reports()
        if not reports:
            self.earlier = {}
        elif _calls(reports) != _calls(self.earlier):
            self.earlier = reports
        elif all(reports[name]["seconds"] > old["seconds"] for name, old in self.earlier.items()):
            return float(min(report["seconds"] for report in reports.values()))
        return 0

    def is_news(self) -> bool:
        """True only once for a run."""
        was_told, self.was_told = self.was_told, True
        return not was_told

    def _reports(self) -> dict[str, dict[str, Any]]:
        """Those of all nodes that are still running, or none.

        None count if all ranks are in MPI_Finalize, where they wait for no other.
        """
        with suppress(OSError, EOFError, ValueError):  # a report may be half written
            paths = list((self.raw / "waiting").iterdir())
            ended = succeeded_ranks(str(self.raw)) if paths else {}
            found = {p.name: marshal.loads(p.read_bytes()) for p in paths if p.name not in ended}
            ranks = sum(ended.values()) + sum(report["ranks"] for report in found.values())
            finalizing = all(report["finalizing"] for report in found.values())
            return found if ranks == self.launch.record["ranks"] and not finalizing else {}
        return {}


def _calls(reports: dict[str, dict[str, Any]]) -> dict[str, int]:
    return {name: report["call"] for name, report in reports.items()}
