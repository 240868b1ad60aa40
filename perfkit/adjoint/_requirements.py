"""Importing this refuses an installation that cannot run `perfkit.adjoint`, and says why."""

from importlib.util import find_spec
from typing import NoReturn

JAX = (0, 12, 2)  # an older one drops the backward pass of an operation on constants


def _refuse(needed: str) -> NoReturn:
    from perfkit.extras import how_to_add

    raise ImportError(f"perfkit.adjoint needs {needed}. {how_to_add('adjoint')}")


if missing := [module for module in ("jax", "mpi4py") if not find_spec(module)]:
    _refuse(" and ".join(missing))

import jax  # noqa: E402

if jax.version.__version_info__ < JAX:
    _refuse("JAX {}.{}.{}, and this is ".format(*JAX) + jax.__version__)
