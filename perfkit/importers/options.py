"""What a user can say about a file that does not say it itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any, Self

from perfkit.errors import unknown
from perfkit.importers.extraction import MATCHES, Match


@dataclass
class ImportOptions:
    """The keywords of `perfkit.load`, and the options of every command that takes a SOURCE."""

    weak: bool | None = None
    ranks_column: str | None = None
    time_column: Sequence[str] = ()
    rate_column: Sequence[str] = ()
    series_column: Sequence[str] = ()
    ignore_column: Sequence[str] = ()
    where: Mapping[str, object] = field(default_factory=dict)
    time_unit: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    assume_ranks: int | None = None
    work_column: str | None = None
    table: int | None = None
    time_regex: str | None = None
    ranks_regex: str | None = None
    match: Match | None = None
    programs: str | PathLike[str] | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        known = [option.name for option in fields(cls)]
        for name in options.keys() - known:
            raise unknown("option", name, known)
        return cls(**options)

    def __post_init__(self) -> None:
        for name in ("time_column", "rate_column", "series_column", "ignore_column"):
            if isinstance(value := getattr(self, name), str):
                setattr(self, name, [value])
        if self.match not in (None, *MATCHES):
            raise unknown("match", str(self.match), MATCHES)
