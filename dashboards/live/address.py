"""What the dashboard is showing, as the query of its URL."""

from dataclasses import dataclass, fields, replace
from urllib.parse import parse_qsl, urlencode

from perfkit.report.view import View, read_counts


@dataclass(frozen=True)
class Address:
    study: str = ""
    tab: str = ""
    series: str = ""
    point: str = ""
    predict: str = ""
    """Rank counts, as typed."""
    axes: str = ""
    """`linear`, or logarithmic by default."""
    against: str = ""
    """The study that this one is compared with."""

    @classmethod
    def parse(cls, query: str | None) -> "Address":
        given = dict(parse_qsl((query or "").removeprefix("?")))
        return cls(**{f.name: given[f.name] for f in fields(cls) if f.name in given})

    def view(self, *, include_output: bool = True) -> View:
        return View(
            self.series, self.point, read_counts(self.predict), include_output=include_output
        )

    def link(self, **changes: str) -> str:
        chosen = {name: value for name, value in vars(replace(self, **changes)).items() if value}
        return f"?{urlencode(chosen, safe='/,:')}"
