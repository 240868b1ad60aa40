"""What a run must print, and the time that it prints."""

from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.importers.extraction import Match, figure, mapped, select


def require_printed(pattern: str, output: Path, offset: int) -> None:
    if not any(select(pattern, mapped(output), "first", offset)):
        raise PerfkitError(
            f"It ended with status 0, but never printed --expect {pattern!r}. See the output."
        )


def printed_seconds(pattern: str, output: Path, offset: int, match: Match | None = None) -> float:
    seconds = figure(pattern, mapped(output), match, start=offset, option="--time-regex")
    if seconds is None:
        raise PerfkitError(f"--time-regex {pattern!r} matches nothing. Compare it with the output.")
    if not 0 < seconds <= 1e9:
        raise PerfkitError(
            f"--time-regex found {seconds:g}, which is not a positive number of seconds, up to a "
            "billion. Put its group around the run's time."
        )
    return seconds
