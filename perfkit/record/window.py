"""Finds which of a program's `startup` regions come before its work, and which after.

Work is any other region, or a stretch of unmarked code. Where a program marks other regions, all
that comes before the first of them is set-up. The end of the leading regions and the start of the
trailing ones are marked as they pass, and the marks that still hold at the end bound the window.
"""

from __future__ import annotations

from collections.abc import Callable

LEAST_WORK = 0.02  # seconds of unmarked code; less is just the way from one region to the next


class StartupRegions:
    """`progress()` gives the seconds in unmarked code so far, and the calls of other regions."""

    def __init__(
        self, progress: Callable[[], tuple[float, float]], mark: Callable[[str], object]
    ) -> None:
        self.progress, self.mark = progress, mark
        self.unmarked, self.calls = progress()
        self.worked = self.is_trailing = self.is_ready = False

    def begin(self) -> None:
        if self._work_passed():
            self.is_trailing = True
            self.mark("trailing")

    def end(self) -> None:
        if not self.calls:
            self.mark("before_regions")
        if not self.worked:
            self.mark("before_work")
        self.unmarked, _ = self.progress()

    def ready(self) -> None:
        """What follows an explicit start is work, however brief."""
        self.is_ready = True

    def finish(self) -> tuple[str, str | None]:
        """The names of the marks that open and close the window, where they were made."""
        closes = "trailing" if self.is_trailing and not self._work_passed() else None
        return "before_regions" if self.progress()[1] else "before_work", closes

    def _work_passed(self) -> bool:
        unmarked, calls = self.progress()
        passed = self.is_ready or calls > self.calls or unmarked - self.unmarked > LEAST_WORK
        self.unmarked, self.calls, self.is_ready = unmarked, calls, False
        self.worked |= passed
        return passed
