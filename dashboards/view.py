"""What is being looked at. In the dashboard, it is the query of the URL."""

import re
from dataclasses import dataclass, fields, replace
from urllib.parse import parse_qsl, urlencode

from perfkit.errors import PerfkitError

MOST_COUNTS = 20


@dataclass(frozen=True)
class View:
    study: str = ""
    tab: str = ""
    series: str = ""
    """The one series to show; by default, all."""
    point: str = ""
    """The point whose ranks and regions are shown, as `point_name` spells it."""
    predict: str = ""
    """Rank counts, as typed."""
    axes: str = ""
    """`linear`, or logarithmic by default."""
    against: str = ""
    """The study that this one is compared with."""

    @classmethod
    def parse(cls, query: str | None) -> "View":
        given = dict(parse_qsl((query or "").removeprefix("?")))
        return cls(**{f.name: given[f.name] for f in fields(cls) if f.name in given})

    @property
    def counts(self) -> tuple[int, ...]:
        """The rank counts in `predict`."""
        words = self.predict.replace(",", " ").split()
        if len(words) > MOST_COUNTS or not all(re.fullmatch(r"[1-9][0-9]{0,8}", w) for w in words):
            raise PerfkitError(
                f"Cannot predict for {self.predict[:80]!r}. Give up to {MOST_COUNTS} whole numbers "
                "under a billion, as in 512 or 512,1024."
            )
        return tuple(sorted(set(map(int, words))))

    def link(self, **changes: str) -> str:
        chosen = {name: value for name, value in vars(replace(self, **changes)).items() if value}
        return f"?{urlencode(chosen, safe='/,:')}"


def point_name(series: str, ranks: int, origin: str) -> str:
    return f"{series}:{ranks}:{origin}"
