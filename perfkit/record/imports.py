"""Times imports as startup, and lists the program's own modules."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable

from perfkit.record.hooks import Outermost
from perfkit.record.regions import Region

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from typing import Any

_NOT_OWN = (
    os.path.dirname(os.__file__) + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
)


def watch_imports(region: Region, after: dict[str, Callable[[Any], None]]) -> None:
    """Time every import that loads a module, whether by statement or through importlib.

    `after` has a function for each module that is to be hooked.
    """
    machinery: Any = importlib._bootstrap
    load, span = machinery._find_and_load, Outermost(region)

    def find_and_load(name: str, *args: Any, **kwargs: Any) -> Any:
        if name in sys.modules:
            return load(name, *args, **kwargs)
        span.begin()
        try:
            module = load(name, *args, **kwargs)
            if name in after:
                after[name](module)
            return module
        finally:
            span.end()

    machinery._find_and_load = find_and_load
    for name in after.keys() & sys.modules.keys():
        after[name](sys.modules[name])


def own_sources() -> list[str]:
    """The files of the program's own modules that are loaded."""
    modules = (m for m in list(sys.modules.values()) if type(m) is type(sys))
    files = (vars(module).get("__file__") for module in modules)
    return [os.path.realpath(file) for file in files if isinstance(file, str) and _is_own(file)]


def _is_own(file: str) -> bool:
    return not file.startswith(_NOT_OWN) and "-packages/" not in file
