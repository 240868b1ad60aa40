"""Times the import of installed libraries, and notes the file of every module."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable

from perfkit.record.hooks import Outermost
from perfkit.record.region import Region

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from typing import Any

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_PERFKIT = os.path.dirname(os.path.dirname(__file__)) + os.sep


def is_installed(file: str) -> bool:
    return file.startswith((_STANDARD_LIBRARY, _PERFKIT)) or "-packages/" in file


class Imports:
    """What the program's own modules do as they are imported is its work, like any other."""

    def __init__(self, region: Region) -> None:
        self.files: dict[str, tuple[int, int, int]] = {}
        """The size, and the times of modification and change, that each had when it was loaded."""
        self.hooks: dict[str, Callable[[Any], None]] = {}
        machinery: Any = importlib._bootstrap
        load, span = machinery._load_unlocked, Outermost(region)

        def timed_load(spec: Any) -> Any:
            file = str(spec.origin) if spec.has_location else None
            if file and not is_installed(file):
                return self._load(load, spec, file)
            span.begin()
            try:
                return self._load(load, spec, file)
            finally:
                span.end()

        machinery._load_unlocked = timed_load

    def after(self, name: str, hook: Callable[[Any], None]) -> None:
        """Call `hook` with that module, once it is loaded."""
        self.hooks[name] = hook
        if name in sys.modules:
            hook(sys.modules[name])

    def _load(self, load: Callable[[Any], Any], spec: Any, file: str | None) -> Any:
        try:
            status = os.stat(file := os.path.abspath(file or os.devnull))
            self.files[file] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        except OSError:  # as in a zip file
            pass
        module = load(spec)
        if spec.name in self.hooks:
            self.hooks[spec.name](module)
        return module
