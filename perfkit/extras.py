"""How to add an extra to this installation."""

import json
import shlex
from importlib.metadata import PackageNotFoundError, distribution
from importlib.util import find_spec
from urllib.parse import unquote


def how_to_add(extra: str) -> str:
    """It ends with the command, and no full stop, so that the command can be copied."""
    run = "Run"
    if extra == "poisson" and not find_spec("petsc4py"):
        run = "Use an environment with a petsc4py with Hypre, such as conda-forge's, and run"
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
