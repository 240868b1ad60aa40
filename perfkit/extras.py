"""How to add an extra to this installation."""

import json
import shlex
import sys
from importlib.metadata import PackageNotFoundError, distribution
from importlib.util import find_spec
from urllib.parse import unquote

WITH_JAX = ("adjoint", "cosmoflow", "poisson")


def how_to_add(extra: str) -> str:
    """It ends with the command, and no full stop, so that the command can be copied."""
    first = []
    if extra in WITH_JAX and sys.version_info < (3, 12):
        first.append("Python 3.12 or later")
    if extra == "poisson" and not find_spec("petsc4py"):
        first.append("a petsc4py with Hypre, such as conda-forge's")
    run = f"Use an environment with {' and '.join(first)}, and run" if first else "Run"
    return f"{run} {_command(extra)}"


def _command(extra: str) -> str:
    """It names the wheel, folder or commit that perfkit came from, which pip notes (PEP 610)."""
    try:
        noted = distribution("perfkit").read_text("direct_url.json")
    except PackageNotFoundError:  # a sweep has lent perfkit to this Python
        return f"pip install '.[{extra}]' in a clone of perfkit"
    if not noted:
        return f"pip install 'perfkit[{extra}]'"
    origin = json.loads(noted)
    url = origin["url"]
    if origin.get("dir_info", {}).get("editable"):
        return shlex.join(
            ["pip", "install", "-e", f"{unquote(url.removeprefix('file://'))}[{extra}]"]
        )
    if control := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")  # pip 23 wants a host here
        url = f"{control['vcs']}+{url}@{control['commit_id']}"
    return shlex.join(["pip", "install", f"perfkit[{extra}] @ {url}"])
