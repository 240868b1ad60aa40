"""Where a study keeps its files, and which of its runs are finished."""

import json
import os
from dataclasses import dataclass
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
        if version != FORMAT:
            raise PerfkitError(
                f"{self.root} has study format {version}, and this perfkit reads format {FORMAT}. "
                "Upgrade perfkit to open it."
            )
        return manifest

    def finished_runs(self) -> list[Run]:
        """A run that counts is finished once its timings exist; any other, once its record does."""
        timed = set(_numbered(self.root / "timings"))  # listed first: they appear last
        runs = []
        for number in _numbered(self.root / "runs"):
            try:
                run = Run(**_read_object(self.record(number)))
            except TypeError as error:
                raise damaged(self.record(number), error) from error
            if run.status != "ok" or number in timed:
                runs.append(run)
        return runs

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
        folders = ("runs", "output", "results", ".scratch")
        return 1 + max((n for folder in folders for n in _numbered(self.root / folder)), default=0)


def damaged(path: Path, cause: object) -> PerfkitError:
    return PerfkitError(f"{path} is damaged ({cause}). Restore it from a copy of the study.")


def read_tail(path: Path, lines: int) -> str:
    """The last lines of a file of any size."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 400 * lines))
        return "\n".join(file.read().decode(errors="replace").rstrip().splitlines()[-lines:])


def _numbered(folder: Path) -> list[int]:
    stems = (name.partition(".")[0] for name in os.listdir(folder)) if folder.is_dir() else ()
    return sorted({int(stem) for stem in stems if stem.isdecimal()})


def _read_object(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise damaged(path, error) from error
