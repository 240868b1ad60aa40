"""Tells stderr how a sweep is going: a bar on a terminal, and a line per run in a log."""

import re
import sys
import textwrap
import time
from pathlib import Path

from tqdm import tqdm

from perfkit.store.layout import read_tail
from perfkit.store.schema import Run
from perfkit.units import number, plural

OUTPUT_LINES = 8
_LAUNCHER_NOTICE = re.compile(r"^(-{60,}\n.*?\n-{60,}|={60,}\n.*?\n={60,})$\n?", re.M | re.S)

tqdm.monitor_interval = 0  # no thread that wakes while a run is being timed


def say(text: str) -> None:
    tqdm.write(text, file=sys.stderr)


class Progress:
    def __init__(self, total: int) -> None:
        self.total, self.done, self.start = total, 0, time.monotonic()
        self.causes: set[str | None] = set()
        self.bar = tqdm(
            total=total,
            disable=total < 2 or None,
            leave=False,
            smoothing=0,
            bar_format="{percentage:3.0f}% {bar} {n}/{total} runs, {remaining} left",
        )

    def finished(self, run: Run, output: Path, echoed: bool) -> None:
        self.done += 1
        self.bar.update()
        point = f"{run.series}: {plural(run.ranks, 'ranks')}"
        if run.status == "failed":
            say(f"Run {run.run} ({point}) failed. {run.cause}")
            if run.cause not in self.causes and not echoed and output.exists():
                say(f"{textwrap.indent(_last_words(output), '  | ')}\n  All output: {output}")
            self.causes.add(run.cause)
        elif self.bar.disable and self.total > 1:
            left = (time.monotonic() - self.start) / self.done * max(0, self.total - self.done)
            result = f"{number(run.seconds)} s" if run.seconds else run.status
            say(f"[{self.done}/{self.total}] {point}, {result} ({tqdm.format_interval(left)} left)")

    def close(self) -> None:
        self.bar.close()


def _last_words(output: Path) -> str:
    """The program's last lines, without the launcher's long notices."""
    tail = read_tail(output, 100)
    lines = (_LAUNCHER_NOTICE.sub("", tail).strip() or tail).splitlines()
    return "\n".join(lines[-OUTPUT_LINES:])
