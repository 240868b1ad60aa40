"""Finds a registered workload and checks its parameters, before anything starts."""

import json
import sys
from collections.abc import Mapping
from dataclasses import asdict, fields
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from perfkit.errors import PerfkitError, unknown
from perfkit.extras import how_to_add
from perfkit.sweep.plan.parameters import Value, spelt, typed

_WORDS: dict[Any, dict[str, Any]] = {NoneType: {"none": None}, bool: {"true": True, "false": False}}


class Workload:
    def __init__(self, name: str) -> None:
        registered = entry_points(group="perfkit.workloads")
        if name not in registered.names:
            error = unknown("workload", name, registered.names)
            raise PerfkitError(f"{error} A command of your own goes after `--`.")
        self.name = name
        self.entry = registered[name]
        self.cls = self.entry.load()
        self.version = getattr(self.cls, "VERSION", getattr(self.entry.dist, "version", ""))
        hints = get_type_hints(self.cls)
        self.types = {field.name: hints[field.name] for field in fields(self.cls)}

    def require_modules(self) -> None:
        missing = [module for module in getattr(self.cls, "requires", ()) if not find_spec(module)]
        if missing:
            extra = getattr(self.cls, "extra", None)
            install = how_to_add(extra) if extra else f"Run pip install {' '.join(missing)}"
            raise PerfkitError(f"The {self.name} workload needs {', '.join(missing)}. {install}")

    def parameters(
        self, given: Mapping[str, Value], ranks: int, weak: bool, *, check: bool = True
    ) -> dict[str, Any]:
        """All of the workload's parameters at one point, defaults included."""
        converted = {}
        for name, value in given.items():
            if name not in self.types:
                raise unknown(f"parameter of {self.name}:", name, self.types)
            converted[name] = _convert(name, value, self.types[name])
        try:
            instance = self.cls(**converted)
            if check and hasattr(instance, "check"):
                instance.check(ranks, weak)
        except (TypeError, ValueError) as error:
            raise PerfkitError(f"{self.name}: {error}. Change that with --set.") from error
        return asdict(instance)

    def command(self, parameters: Mapping[str, Any], *, weak: bool, timed: bool) -> list[str]:
        settings = {
            "workload": self.entry.value,
            "parameters": parameters,
            "weak": weak,
            "timed": timed,
        }
        return [sys.executable, "-m", "perfkit.record.workload", json.dumps(settings)]


find_workload = cache(Workload)


def _convert(name: str, value: Value, hint: Any) -> Any:
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    number, word = typed(value), spelt(value).lower()
    is_number = type(number) in (int, float)
    wanted = []
    for option in sorted(options, key=lambda option: option is str):
        if get_origin(option) is Literal:
            choices = {spelt(choice).lower(): choice for choice in get_args(option)}
        else:
            choices = _WORDS.get(option, {})
        if word in choices:
            return choices[word]
        if option is str:
            return spelt(value)
        if is_number and (option is float or (option is int and float(number).is_integer())):
            return option(number)
        wanted += list(choices) or ["a whole number" if option is int else "a number"]
    raise PerfkitError(f"{name} cannot be {spelt(value)!r}. Give {' or '.join(wanted)}.")
