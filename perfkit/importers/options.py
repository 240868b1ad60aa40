"""What a user can say about a file that does not say it itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from perfkit.errors import unknown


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

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        known = [option.name for option in fields(cls)]
        for name in options.keys() - known:
            raise unknown("option", name, known)
        return cls(**options)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "ranks_column" and name.endswith("_column") and isinstance(value, str):
                setattr(self, name, [value])
