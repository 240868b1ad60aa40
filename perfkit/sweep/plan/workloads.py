"""Finds a registered workload and checks its parameters, before anything starts."""

import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, fields
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from pydantic import ValidationError

from perfkit.errors import PerfkitError, unknown
from perfkit.extras import how_to_add
from perfkit.sweep.plan.parameters import Value, as_text, typed
from perfkit.validation import adapter_for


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
    """Text is the last resort, so that `int | str` takes 8 as a number."""
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    text = as_text(value)
    choices = [choice for option in options for choice in get_args(option)]
    choices += [None] * (NoneType in options)
    for candidate in (
        *(c for c in choices if as_text(c).lower() == text.lower()),
        typed(value),
        text,
    ):
        with suppress(ValidationError):
            return adapter_for(hint).validate_python(candidate)
    kinds = {int: "a whole number", float: "a number", bool: "true or false"}
    wanted = [*(kinds[o] for o in options if o in kinds), *(as_text(c).lower() for c in choices)]
    raise PerfkitError(f"{name} cannot be {text!r}. Give {' or '.join(wanted)}.")
