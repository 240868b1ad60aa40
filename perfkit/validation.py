"""Checks what users write against a dataclass. A field's description is the remedy for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from perfkit.errors import PerfkitError, unknown

Checked = TypeVar("Checked")

adapter_for: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def validated(kind: type[Checked], table: Mapping[str, Any], what: str, **fixed: Any) -> Checked:
    """Keys may be in any case, with - or _. `what` they are is said when one is unknown."""
    try:
        checked: Checked = adapter_for(kind).validate_python(_known(kind, table, what) | fixed)
    except ValidationError as failure:
        raise _refusal(kind, table, failure.errors()[0], what) from None
    return checked


def normal_key(key: str) -> str:
    return key.lower().replace("-", "_")


def _known(kind: Any, table: Mapping[str, Any], what: str) -> dict[str, Any]:
    settable, values = _settable(kind), {}
    for key, value in table.items():
        if (name := normal_key(key)) not in settable:
            raise unknown(what, key, (_shown(name, what) for name in settable))
        inner = _table_in(settable[name])
        values[name] = _known(inner, value, what) if inner and isinstance(value, dict) else value
    return values


def _refusal(kind: Any, table: Any, error: Mapping[str, Any], what: str) -> PerfkitError:
    place: Sequence[Any] = error["loc"]
    within = "the file"
    while len(place) > 1 and (inner := _table_in(_settable(kind)[place[0]])):
        table = {normal_key(key): value for key, value in table.items()}[place[0]]
        kind, within, place = inner, f"[{place[0]}]", place[1:]
    remedy = _settable(kind)[place[0]].description
    if error["type"] == "missing":
        return PerfkitError(f"{within} lacks {place[0]}. Give {remedy}.")
    key, value = next(item for item in table.items() if normal_key(item[0]) == place[0])
    return PerfkitError(f"{_shown(key, what)} cannot be {value!r:.80}. Give {remedy}.")


@cache
def _settable(kind: Any) -> dict[str, FieldInfo]:
    hints = get_type_hints(kind, include_extras=True)
    described = {field.name: FieldInfo.from_annotation(hints[field.name]) for field in fields(kind)}
    return {name: info for name, info in described.items() if info.description}


def _table_in(info: FieldInfo) -> Any:
    return next(filter(is_dataclass, (info.annotation, *get_args(info.annotation))), None)


def _shown(name: str, what: str) -> str:
    return name.replace("_", "-") if what == "option" else name
