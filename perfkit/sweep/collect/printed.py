"""What a run must print, and the time and the figures that it prints."""

from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.importers.extraction import AmbiguousError, figure, mapped, select
from perfkit.sweep.launch.files import Launch, Outcome
from perfkit.sweep.launch.log import kept_log


class Printed:
    """A run's part of its `--log` file, and then its output."""

    def __init__(self, launch: Launch, outcome: Outcome, scratch: Path) -> None:
        self.launch, log = launch, kept_log(scratch)
        self.files = [(log, 0)] * log.exists() + [(Path(launch.output), outcome.output_offset)]
        self.remedy = "Compare it with the output."
        if launch.log:
            self.remedy = f"Compare it with {launch.log}."
        if launch.log and not log.exists():
            self.remedy = f"The run did not write to --log {launch.log}. Check that path."

    def require(self, pattern: str) -> None:
        if not any(any(select(pattern, mapped(path), "first", at)) for path, at in self.files):
            raise PerfkitError(
                f"It ended with status 0, but never printed --expect '{pattern}'. {self.remedy}"
            )

    def seconds(self, pattern: str) -> float:
        seconds = self._figure(pattern, "--time-regex")
        if not 0 < seconds <= 1e9:
            raise PerfkitError(
                f"--time-regex found {seconds:g}, which is not a positive number of seconds, up to "
                "a billion. Put its group around the run's time."
            )
        return seconds

    def metrics(self) -> tuple[dict[str, float], list[str]]:
        """Those that were found, and why the others were not. The run's time stands without."""
        found, problems = {}, []
        for name, pattern in self.launch.metrics.items():
            try:
                found[name] = self._figure(pattern, "--metric", signed=True)
            except PerfkitError as error:
                problems.append(f"The metric {name!r} was not stored. {error}")
        return found, problems

    def _figure(self, pattern: str, option: str, *, signed: bool = False) -> float:
        match = self.launch.match
        for path, start in self.files:
            try:
                value = figure(
                    pattern, mapped(path), match, start=start, option=option, signed=signed
                )
            except AmbiguousError as error:
                raise PerfkitError(f"{error} Or give --match first, last or sum.") from None
            if value is not None:
                return value
        raise PerfkitError(f"{option} '{pattern}' matches nothing. {self.remedy}")
