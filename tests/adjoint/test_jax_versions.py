"""What the import changes in JAX, and what happens where JAX is not as expected."""

import re
import sys

import pytest
from support import MPI_ENVIRONMENT, execute

IGNORES_THE_HOOK = """
kind = jax._src.interpreters.ad.LinearizeTrace
usual = kind.process_primitive
kind.__getattribute__ = lambda trace, name: (
    usual.__get__(trace) if name == "process_primitive" else object.__getattribute__(trace, name)
)
"""


def python(program, status=0):
    return execute(sys.executable, "-c", program, status=status, env=MPI_ENVIRONMENT)


def test_code_that_does_not_communicate_is_unaffected():
    python("""
import jax
from jax._src import xla_bridge
from jax._src.interpreters import ad, partial_eval

def rules():
    tables = ad.primitive_jvps, ad.primitive_linearizations, partial_eval.custom_staging_rules
    return [*map(dict, tables), dict(vars(ad.JVPTrace)), dict(vars(ad.LinearizeTrace))]

def traced():
    step = jax.checkpoint(lambda x, _: (jax.jit(jax.numpy.sin)(x) * jax.jit(abs)(2.0), None))
    return str(jax.make_jaxpr(jax.hessian(lambda x: jax.lax.scan(step, x, length=2)[0]))(1.0))

before = rules()
from perfkit import adjoint
assert all(old.items() <= new.items() for old, new in zip(before, rules()))
assert not xla_bridge.backends_are_initialized()
before = traced()
adjoint.allreduce(1.0)
assert traced() == before
""")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("jax.version.__version_info__ = (0, 9, 2)", "too old"),
        ("del jax._src.effects.remat_allowed_effects", "remat_allowed_effects"),
        (IGNORES_THE_HOOK, "self-test"),
        ("jax.ref.freeze = lambda ref: jax.numpy.zeros(ref.shape)", "self-test"),
    ],
)
def test_an_unknown_jax_is_refused(change, cause):
    done = python(
        f"""
import jax
{change}
from perfkit import adjoint
print(jax.grad(adjoint.allreduce)(1.0))
""",
        status=1,
    )
    message = re.findall(r"^[\w.]+Error: .*", done.stderr, re.MULTILINE)[-1]
    assert "perfkit.adjoint does not work with JAX" in message
    assert cause in message
    assert not done.stdout
