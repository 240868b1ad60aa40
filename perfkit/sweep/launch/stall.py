"""Tells when every rank of a run has long been in one MPI call, from record/waiting.py's reports.

That may be a deadlock, or a call that takes long. Only the user can say which.
"""

import marshal
from contextlib import suppress
from pathlib import Path
from typing import Any

from perfkit.sweep.launch.files import Launch, read_notes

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
        if not (reports and self._others_have_ended(reports)):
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
        """None count if all ranks are in MPI_Finalize, where they wait for no other."""
        with suppress(OSError, EOFError):
            found = {
                p.name: marshal.loads(p.read_bytes()) for p in (self.raw / "waiting").iterdir()
            }
            return {} if all(report["finalizing"] for report in found.values()) else found
        return {}

    def _others_have_ended(self, reports: dict[str, dict[str, Any]]) -> bool:
        notes = list(self.raw.glob("*.rank"))
        others = (read_notes(path) for path in notes if path.stem not in reports)
        return len(notes) == self.launch.record["ranks"] and all("end" in facts for facts in others)


def _calls(reports: dict[str, dict[str, Any]]) -> dict[str, int]:
    return {name: report["call"] for name, report in reports.items()}
