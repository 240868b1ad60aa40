"""Finds a deadlock while a run goes on, from the reports of record/waiting.py."""

import marshal
import math
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from perfkit.sweep.launch.files import Launch, read_notes
from perfkit.sweep.machine import allocated_nodes, usable_cores

LEAST_SECONDS = 60
SECONDS_PER_BYTE = 30e-9  # to move a host's whole data, at a quarter of gigabit Ethernet's rate
LOOKS = 10  # within the least wait


class DeadlockWatch:
    def __init__(self, launch: Launch, raw: Path) -> None:
        self.launch, self.raw = launch, raw
        self.least = launch.deadlock_after or LEAST_SECONDS
        self.pause = min(self.least, LEAST_SECONDS) / LOOKS
        self.suspects: dict[str, dict[str, Any]] = {}
        self.seconds: float | None = None
        """How long all ranks had waited, once it is certain."""

    def found(self) -> bool:
        """Reports may be old. Once all are renewed, there was a time when they all held."""
        reports = self._reports()
        if not (reports and self._waited_enough(reports) and self._others_have_ended(reports)):
            self.suspects = {}
        elif _calls(reports) != _calls(self.suspects):
            self.suspects = reports
        elif all(reports[name]["seconds"] > old["seconds"] for name, old in self.suspects.items()):
            self.seconds = min(report["seconds"] for report in reports.values())
        return self.seconds is not None

    def _reports(self) -> dict[str, dict[str, Any]]:
        with suppress(OSError, EOFError):
            return {p.name: marshal.loads(p.read_bytes()) for p in (self.raw / "waiting").iterdir()}
        return {}

    def _waited_enough(self, reports: dict[str, dict[str, Any]]) -> bool:
        if all(report["finalizing"] for report in reports.values()):
            return False
        memory: Counter[str] = Counter()
        for report in reports.values():
            memory[report["host"]] += report["bytes"]
        wait = LEAST_SECONDS + SECONDS_PER_BYTE * max(memory.values())
        if list(memory) == [os.uname().nodename] and not allocated_nodes():
            wait *= math.ceil(len(reports) / usable_cores())  # ranks that share a core take turns
        return all(r["seconds"] >= (self.launch.deadlock_after or wait) for r in reports.values())

    def _others_have_ended(self, reports: dict[str, dict[str, Any]]) -> bool:
        notes = list(self.raw.glob("*.rank"))
        others = (read_notes(path) for path in notes if path.stem not in reports)
        return len(notes) == self.launch.record["ranks"] and all("end" in facts for facts in others)


def _calls(reports: dict[str, dict[str, Any]]) -> dict[str, int]:
    return {name: report["call"] for name, report in reports.items()}
