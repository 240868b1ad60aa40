"""What a workload is told about its run, and how it hands back results."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RESULTS_FILE = "results.jsonl"
FIELD_SIDE = 128  # a report shows a field with at most this many samples per side


@dataclass(frozen=True)
class Job:
    """One run of a workload. Call `value`, `curve` and `field` on one rank only."""

    folder: Path
    """Files written here are kept with the run. All ranks see the same folder."""
    weak: bool = False
    """Whether sizes are per rank."""
    timed: bool = False
    """True in a sweep, which wants exactly `steps` timed steps; false for `perfkit run`."""
    seed: int = 0

    def value(self, name: str, value: float | str) -> None:
        """Report one number or label."""
        self._report("value", name, value=value if isinstance(value, str) else float(value))

    def curve(
        self,
        name: str,
        x: Iterable[float],
        y: Iterable[float],
        *,
        x_label: str,
        line: str = "",
        log: bool = False,
    ) -> None:
        """Report a curve. Curves of one name share a figure, where `line` tells them apart."""
        points = {"x": [float(v) for v in x], "y": [float(v) for v in y]}
        self._report("curve", name, **points, x_label=x_label, line=line, log=log)

    def field(self, name: str, values: Any, *, group: str = "") -> None:
        """Report a 2-D array, indexed [y, x]. Fields of one group share a colour scale."""
        rows, columns = (-(-side // FIELD_SIDE) for side in values.shape)
        self._report("field", name, values=values[::rows, ::columns].tolist(), group=group or name)

    def _report(self, form: str, name: str, **content: object) -> None:
        with (self.folder / RESULTS_FILE).open("a", encoding="utf-8") as file:
            file.write(json.dumps({"form": form, "name": name, **content}) + "\n")
