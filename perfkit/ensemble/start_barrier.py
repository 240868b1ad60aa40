"""A common start for separate jobs, which share nothing but a folder.

Each node flags its ready ranks in their group's folder. The job flags the group's instances once
all of those ranks are there, or have died. The first job to see every instance flagged, or to time
out, writes the file in `go`, which lists the instances that are absent.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SHORTEST_PAUSE = 0.005  # seconds between two looks at the flags
MOST_LOOKS = 100_000  # per second, by all nodes together


@dataclass(frozen=True)
class StartBarrier:
    folder: Path
    instances: int

    def create(self) -> None:
        for name in ("go", "flagged", "ranks"):
            (self.folder / name).mkdir(parents=True)

    def settings(self, group: int, sync_point: str, lookers: int) -> dict[str, Any]:
        """What the ranks of one launch need in order to wait. One on each node looks."""
        ready = self.folder / "ranks" / str(group)
        ready.mkdir()
        pause = max(SHORTEST_PAUSE, lookers / MOST_LOOKS)
        return {
            "sync_point": sync_point,
            "ready": str(ready),
            "go": str(self.folder / "go"),
            "pause": pause,
        }

    def flag(self, instances: Iterable[int]) -> None:
        """Say that nobody need wait for these any longer."""
        for instance in instances:
            (self.folder / "flagged" / str(instance)).touch()

    def unflagged(self) -> set[int]:
        return set(range(self.instances)) - set(map(int, os.listdir(self.folder / "flagged")))

    def start(self, absent: set[int]) -> None:
        with suppress(FileExistsError), (self.folder / "go" / "absent").open("x") as file:
            json.dump(sorted(absent), file)

    def absent(self) -> set[int] | None:
        """The instances that the start went ahead without, or None before the start."""
        for path in (self.folder / "go").iterdir():
            with suppress(ValueError):  # it is being written
                return set(json.loads(path.read_bytes()))
        return None
