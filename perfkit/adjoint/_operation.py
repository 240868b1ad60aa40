"""One JAX primitive that runs any of our operations, in program order, forward and backward.

`jax.custom_vjp` is not enough. JAX skips its backward rule where the input is constant or the
output unused, and if that holds on some ranks only, the others wait for ever. This is the only
module that uses JAX's private interfaces.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import effects
from jax._src.ad_util import Zero
from jax._src.callback import emit_python_callback
from jax._src.core import abstract_token
from jax._src.interpreters import ad, batching, mlir, partial_eval
from jax._src.state.types import AbstractRef
from jax.extend import core
from jax.extend.core import primitives
from mpi4py import MPI
from numpy.typing import NDArray

from perfkit import PerfkitError, region

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Operation:
    """A function of NumPy arrays that communicates, and its derivative."""

    name: str
    run: Callable[..., None]
    """`run(out, *inputs)` fills `out`. The arrays are XLA's own: it must not keep them."""
    result: jax.ShapeDtypeStruct
    pullback: Callable[..., Sequence[jax.Array | None]]
    """From `(cotangent, out, *inputs)`, or the cotangent alone if linear, to one per input."""
    linear: bool = True
    in_place: bool = False
    """Whether `out` starts with the contents of the first input."""

    def __call__(self, *inputs: jax.Array) -> jax.Array:
        out: jax.Array = _forward.bind(*inputs, operation=self)
        return out

    def __str__(self) -> str:
        return self.name


def communicator(comm: MPI.Comm | None) -> MPI.Intracomm:
    comm = MPI.COMM_WORLD if comm is None else comm
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise PerfkitError(
            f"comm is {comm!r}. Pass an mpi4py intracommunicator that this rank belongs to."
        )
    return comm


class _Communication(core.Effect):
    def __repr__(self) -> str:
        return "perfkit.adjoint communication"


_EFFECT = _Communication()
effects.ordered_effects.add_type(_Communication)
effects.lowerable_effects.add_type(_Communication)
effects.control_flow_allowed_effects.add_type(_Communication)
effects.custom_derivatives_allowed_effects.add_type(_Communication)

_forward = core.Primitive("mpi")
_backward = core.Primitive("mpi_pullback")


def _result(*_: Any, operation: Operation, **__: Any) -> Any:
    return jax.core.ShapedArray(operation.result.shape, operation.result.dtype), {_EFFECT}


def _on_host(*inputs: Any, operation: Operation) -> Array:
    arrays = [np.asarray(x, order="C") for x in inputs]
    result = operation.result
    out = arrays[0].copy() if operation.in_place else np.empty(result.shape, result.dtype)
    with region(operation.name):
        operation.run(out, *arrays)
    return out


def _eager(*inputs: Any, operation: Operation) -> jax.Array:
    if jax.default_backend() != "cpu":  # on a CPU, earlier operations have already finished
        jax.effects_barrier()
    return jnp.asarray(_on_host(*inputs, operation=operation))


def _lower(ctx: Any, *inputs: Any, operation: Operation) -> Any:
    """On any device: copy to the host and back."""
    out, token, _ = emit_python_callback(
        ctx,
        lambda *arrays: (_on_host(*arrays, operation=operation),),
        ctx.tokens_in.get(_EFFECT),
        list(inputs),
        ctx.avals_in,
        ctx.avals_out,
        has_side_effect=True,
    )
    ctx.set_tokens_out(ctx.tokens_in.update_tokens(mlir.TokenSet({_EFFECT: token})))
    return out


def _lower_for_cpu(ctx: Any, *inputs: Any, operation: Operation) -> Any:
    """Hand XLA's buffers to the operation, as `buffer_callback` does, but with a token."""
    name, run, asarray = operation.name, operation.run, np.asarray

    def callback(_context: Any, *buffers: Any) -> tuple[()]:  # inputs, token, out, token
        with region(name):
            run(asarray(buffers[-2]), *map(asarray, buffers[:-3]))
        return ()

    ctx.module_context.add_host_callback(callback)
    token = abstract_token
    out, token_out = jax.ffi.ffi_lowering(
        "xla_buffer_python_cpu_callback",
        has_side_effect=True,
        operand_output_aliases={0: 0} if operation.in_place else {},
    )(
        ctx.replace(avals_in=[*ctx.avals_in, token], avals_out=[*ctx.avals_out, token]),
        *inputs,
        ctx.tokens_in.get(_EFFECT),
        index=np.uint64(len(ctx.module_context.host_callbacks) - 1),
    )
    ctx.set_tokens_out(ctx.tokens_in.update_tokens(mlir.TokenSet({_EFFECT: token_out})))
    return [out]


def _linearize(is_vjp: bool, _active: Any, *inputs: Any, operation: Operation) -> Any:
    """Call every floating-point result active: another rank's input may be."""
    if not is_vjp:
        _refuse(_FORWARD_MODE, operation=operation)
    out = operation(*inputs)
    if not jnp.issubdtype(out.dtype, jnp.inexact):
        return out, False, (), None, lambda *_: Zero(jax.typeof(out).to_tangent_aval())

    def tangent(saved: Any, _: Any, *tangents: Any) -> Any:
        active = tuple(type(t) is not Zero for t in tangents)
        live = [t for t in tangents if type(t) is not Zero]
        # A VJP node is transposed even if it has no input.
        return ad.vjp_node(_backward).bind(*saved, *live, operation=operation, active=active)

    return out, True, () if operation.linear else (out, *inputs), None, tangent


def _transpose(cotangent: Any, *inputs: Any, operation: Operation, active: Any) -> list[Any]:
    saved = inputs[: len(inputs) - sum(active)]
    pulled = operation.pullback(ad.instantiate_zeros(cotangent), *saved)
    return [None] * len(saved) + [x for x, live in zip(pulled, active, strict=True) if live]


def _never_skip(primitive: core.Primitive, rule: Callable[..., Any]) -> None:
    """Differentiate a jit, scan or cond that communicates, even if all its inputs are constant."""
    usual = ad.primitive_linearizations.get(
        primitive, partial(ad.fallback_linearize_rule, primitive)
    )

    def linearize(is_vjp: bool, active: Any, *inputs: Any, **params: Any) -> Any:
        if any(_EFFECT in jaxpr.effects for jaxpr in core.jaxprs_in_params(params)):
            return rule(is_vjp, active, *inputs, **params)
        if any(active) or any(isinstance(jax.typeof(x), AbstractRef) for x in inputs):
            return usual(is_vjp, active, *inputs, **params)
        out = primitive.bind(*inputs, **primitive.get_bind_params(params))
        zeros = [Zero(jax.typeof(x).to_tangent_aval()) for x in out]
        return out, [False] * len(out), (), None, lambda *_: zeros

    ad.primitive_linearizations[primitive] = linearize
    ad.linearize_on_zero_tangents.add(primitive)


def _stage_inline(usual: Callable[..., Any], *inputs: Any, **params: Any) -> Any:
    """Inline a nested jit that communicates: XLA can abort on a call that takes only a token."""
    if _EFFECT in params["jaxpr"].effects:
        params["inline"] = jax.Inline.JAX_EARLY
    return usual(*inputs, **params)


def _refuse(why: str, *_: Any, operation: object = "communication", **__: Any) -> NoReturn:
    raise PerfkitError(f"perfkit.adjoint's {operation} does not support {why}")


_FORWARD_MODE = (
    "forward mode (jvp, jacfwd, hessian, linearize) or the derivative of a while_loop. "
    "Use grad or vjp, and scan for a loop."
)
_VMAP = "vmap, which jacrev also uses. Pass the whole batch as one array, or use lax.map."
_TRANSPOSE = "linear_transpose. Use vjp."
_CHECKPOINT = "jax.checkpoint. Checkpoint the computation between the operations."

_forward.def_impl(_eager)
_forward.def_effectful_abstract_eval(_result)
_backward.def_effectful_abstract_eval(_result)
mlir.register_lowering(_forward, _lower, cacheable=False)
mlir.register_lowering(_forward, _lower_for_cpu, platform="cpu", cacheable=False)
ad.primitive_linearizations[_forward] = _linearize
ad.linearize_on_zero_tangents.add(_forward)
ad.primitive_transposes[_backward] = _transpose
ad.primitive_jvps[_forward] = partial(_refuse, _FORWARD_MODE)
ad.primitive_transposes[_forward] = partial(_refuse, _TRANSPOSE)
batching.fancy_primitive_batchers[_forward] = partial(_refuse, _VMAP)
for _call in (primitives.jit_p, primitives.scan_p, primitives.cond_p, primitives.closed_call_p):
    _never_skip(_call, ad.primitive_linearizations[_call])
_never_skip(primitives.remat_p, partial(_refuse, _CHECKPOINT))
_staging = partial_eval.custom_staging_rules
_staging[primitives.jit_p] = partial(_stage_inline, _staging[primitives.jit_p])
