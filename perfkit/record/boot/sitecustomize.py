"""Lends perfkit to any Python that a sweep starts: this folder is first on its PYTHONPATH."""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))


def _start_recording() -> None:
    from importlib.util import module_from_spec, spec_from_file_location

    # The sweep's own perfkit, even if this Python has another: the raw files must match.
    package = os.path.dirname(os.path.dirname(HERE))
    spec = spec_from_file_location("perfkit", os.path.join(package, "__init__.py"))
    assert spec and spec.loader
    sys.modules["perfkit"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["perfkit"])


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
