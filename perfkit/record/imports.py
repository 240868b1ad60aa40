"""Times imports as startup, apart from the program's own work in them."""

from __future__ import annotations

import importlib
import os
import sys
import threading
from collections.abc import Callable
from importlib.machinery import SourceFileLoader

from perfkit.record.hooks import Outermost
from perfkit.record.regions import Region

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

_NOT_OWN = (
    os.path.dirname(os.__file__) + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
)


class _Loading(threading.local):
    name: str | None = None
    """The module that this thread is importing, until its code starts."""
    end_code: Callable[[], None] | None = None


def watch_imports(
    region: Region,
    begin_own_code: Callable[[str, CodeType], Callable[[], None]],
    after: dict[str, Callable[[Any], None]],
) -> None:
    """Time every import that loads a module, whether by statement or through importlib.

    The code of the program's own modules runs outside `region`, between `begin_own_code` and a
    call of what that returns. `after` has a function for each module that is to be hooked.
    """
    machinery: Any = importlib._bootstrap
    load, read_code = machinery._find_and_load, SourceFileLoader.get_code
    span, loading = Outermost(region), _Loading()

    def find_and_load(name: str, *args: Any, **kwargs: Any) -> Any:
        if name in sys.modules:
            return load(name, *args, **kwargs)
        outer = span.depth, loading.name, loading.end_code
        loading.name, loading.end_code = name, None
        span.begin()
        try:
            module = load(name, *args, **kwargs)
            if name in after:
                after[name](module)
            return module
        finally:
            if loading.end_code:
                loading.end_code()
            depth, loading.name, loading.end_code = outer
            span.move_to(depth)

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        code = read_code(loader, name)
        if (
            code
            and name == loading.name
            and _is_own(loader.path)
            and not name.startswith("perfkit.")
        ):
            span.move_to(0)
            loading.name, loading.end_code = None, begin_own_code(name, code)
        return code

    machinery._find_and_load = find_and_load
    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    for name in after.keys() & sys.modules.keys():
        after[name](sys.modules[name])


def own_sources() -> list[str]:
    """The files of the program's own modules that are loaded."""
    modules = (m for m in list(sys.modules.values()) if type(m) is type(sys))
    files = (vars(module).get("__file__") for module in modules)
    return [os.path.realpath(file) for file in files if isinstance(file, str) and _is_own(file)]


def _is_own(file: str) -> bool:
    return not file.startswith(_NOT_OWN) and "-packages/" not in file
