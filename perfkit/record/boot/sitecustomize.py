"""Lends perfkit to any Python that a sweep starts: this folder is first on its PYTHONPATH."""

import os
import sys

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))


def _start_recording() -> None:
    """With the sweep's own perfkit, even if this Python has another: the raw files must match.

    On a cluster, this file is in the node's copy of the recorder. Modules are then read from that,
    but keep their usual paths, by which the rest of perfkit is found.
    """
    from importlib.machinery import ModuleSpec, SourceFileLoader

    copy = os.path.dirname(os.path.dirname(HERE))
    package = os.readlink(f"{copy}/original") if os.path.islink(f"{copy}/original") else copy

    class Loader(SourceFileLoader):
        def get_data(self, path: str) -> bytes:
            return super().get_data(path.replace(package, copy, 1))

        def path_stats(self, path: str) -> "Mapping[str, Any]":
            return super().path_stats(path.replace(package, copy, 1))

        def _cache_bytecode(self, source: str, path: str, data: bytes) -> None:
            self.set_data(path.replace(package, copy, 1), data)

    class Finder:
        def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
            if name.partition(".")[0] != "perfkit":
                return None
            inside = name.removeprefix("perfkit").replace(".", "/")
            is_package = os.path.isdir(copy + inside)
            file = package + inside + ("/__init__.py" if is_package else ".py")
            spec = ModuleSpec(name, Loader(name, file), origin=file)
            spec.has_location = True
            spec.submodule_search_locations = [package + inside] if is_package else None
            return spec

    sys.meta_path.insert(0, finder := Finder())
    try:
        __import__("perfkit")
    finally:
        sys.meta_path.remove(finder)


def _run_hidden_sitecustomize() -> None:
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
_run_hidden_sitecustomize()
if sys.version_info >= (3, 9) and "PERFKIT_RECORD" in os.environ:
    _start_recording()
