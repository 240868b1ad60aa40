"""Importing this refuses an installation that cannot run `perfkit.adjoint`, and says why."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

if missing := [module for module in ("jax", "mpi4py") if not find_spec(module)]:
    from perfkit.extras import how_to_add

    raise ImportError(f"perfkit.adjoint needs {' and '.join(missing)}. {how_to_add('adjoint')}")

import jax

OLDEST, NEWEST = (0, 10), (0, 12)  # the releases of JAX that the tests run on


def unsupported(why: object) -> str:
    tested = "{}.{} to {}.{}".format(*OLDEST, *NEWEST)
    return (
        f"perfkit.adjoint does not work with JAX {jax.__version__}: {why}. "
        f"Use a JAX from {tested} with its default settings, or a newer perfkit."
    )


@contextmanager
def importing_from_jax() -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError) as error:
        raise ImportError(unsupported(error)) from error


if jax.version.__version_info__ < OLDEST:
    raise ImportError(unsupported("it is too old"))
