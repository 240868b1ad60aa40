"""What a run must print, and the time that it prints."""

import mmap
import re
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.sweep.plan import values


def require_printed(pattern: str, output: Path, offset: int) -> None:
    if not _matches(pattern, output, offset, enough=1):
        raise PerfkitError(
            f"It ended with status 0, but never printed --expect {pattern!r}. See the output."
        )


def printed_seconds(pattern: str, output: Path, offset: int) -> float:
    found = _matches(pattern, output, offset, enough=2)
    if not found:
        raise PerfkitError(f"--time-regex {pattern!r} matches nothing. Compare it with the output.")
    if len(found) > 1:
        raise PerfkitError(
            f"--time-regex {pattern!r} is ambiguous: it finds both {found[0]} and {found[1]}. "
            "Make it match one line only."
        )
    try:
        return values.seconds(found[0].lower().replace("d", "e"))  # Fortran writes 1.5D+02
    except ValueError:
        raise PerfkitError(
            f"--time-regex found {found[0]!r}, which is not a positive number of seconds or "
            "h:mm:ss. Put its group around the number alone."
        ) from None


def _matches(pattern: str, output: Path, offset: int, enough: int) -> list[str]:
    """Different texts that the pattern's group, or the whole pattern, matches."""
    if output.stat().st_size <= offset:
        return []
    found: dict[bytes, None] = {}
    with output.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    for match in re.compile(pattern.encode(), re.MULTILINE).finditer(content, offset):
        found[(match[match.re.groups and 1] or b"").strip()] = None
        if len(found) == enough:
            break
    return [text.decode(errors="replace") for text in found]
