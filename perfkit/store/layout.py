"""Where a study keeps its files, and which of its runs are finished."""

import json
import os
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.record.job import RESULTS_FILE
from perfkit.store.schema import FORMAT, Run


@dataclass(frozen=True)
class Layout:
    root: Path

    @property
    def manifest(self) -> Path:
        return self.root / "study.json"

    @property
    def fingerprint(self) -> Path:
        return self.root / "fingerprint.json"

    @property
    def alive(self) -> Path:
        """Locked while a sweep is at work. Readers try this one, and never the writer's own."""
        return self.root / ".alive.lock"

    def record(self, run: int) -> Path:
        return self.root / "runs" / f"{run:06}.json"

    def table(self, name: str, run: int) -> Path:
        return self.root / name / f"{run:06}.parquet"

    def output(self, run: int) -> Path:
        return self.root / "output" / f"{run:06}.log"

    def results(self, run: int) -> Path:
        return self.root / "results" / f"{run:06}"

    def trace(self, run: int) -> Path:
        return self.root / "traces" / f"{run:06}.json.gz"

    def scratch(self, run: int) -> Path:
        """Holds a run's raw files until it is finished."""
        return self.root / ".scratch" / f"{run:06}"

    def read_manifest(self) -> dict[str, Any]:
        manifest = _read_object(self.manifest)
        version = manifest.get("format")
        if version not in range(1, FORMAT + 1):
            raise PerfkitError(
                f"{self.root} has study format {version}, and this perfkit reads formats up to "
                f"{FORMAT}. Upgrade perfkit to open it."
            )
        return manifest

    def finished_runs(self) -> list[Run]:
        """A run that counts is finished once its timings exist; any other, once its record does."""
        timed = set(_numbered(self.root / "timings", ".parquet"))  # listed first: they appear last
        known, runs = {field.name for field in fields(Run)}, []
        for number in _numbered(self.root / "runs", ".json"):
            record = _read_object(self.record(number))
            try:
                run = Run(**{name: value for name, value in record.items() if name in known})
            except TypeError as error:
                raise damaged(self.record(number), error) from error
            if run.status != "ok":
                runs.append(run)
            elif number in timed:
                self._require_whole(run)
                runs.append(run)
        return runs

    def _require_whole(self, run: Run) -> None:
        for name in ["regions"] if run.communication is None else ["regions", "ranks"]:
            if not (path := self.table(name, run.run)).exists():
                raise PerfkitError(f"{path} is missing. Restore it from a copy of the study.")
        with (path := self.table("timings", run.run)).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 4))
            if file.read() != b"PAR1":  # Parquet's last bytes
                raise damaged(path, "it is cut short")

    def read_results(self, run: int) -> list[dict[str, Any]]:
        path = self.results(run) / RESULTS_FILE
        try:
            return [json.loads(line) for line in path.read_bytes().splitlines()]
        except FileNotFoundError:
            return []
        except ValueError as error:
            raise damaged(path, error) from error

    def next_run(self) -> int:
        """A number that no run has had, finished or not."""
        folders = {"runs": ".json", "output": ".log", "results": "", ".scratch": ""}
        taken = (n for name, end in folders.items() for n in _numbered(self.root / name, end))
        return 1 + max(taken, default=0)


def damaged(path: Path, cause: object) -> PerfkitError:
    return PerfkitError(f"{path} is damaged ({cause}). Restore it from a copy of the study.")


def read_tail(path: Path, lines: int) -> str:
    """The last lines of a file of any size."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 400 * lines))
        return "\n".join(file.read().decode(errors="replace").rstrip().splitlines()[-lines:])


def _numbered(folder: Path, suffix: str) -> list[int]:
    """Of the files that perfkit wrote. Any other, such as an editor's backup, is passed over."""
    own = re.compile(r"([0-9]{6,})" + re.escape(suffix))
    names = os.listdir(folder) if folder.is_dir() else []
    return sorted(int(found[1]) for found in map(own.fullmatch, names) if found)


def _read_object(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise damaged(path, error) from error
