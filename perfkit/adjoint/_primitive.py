"""One JAX primitive that runs any of our operations in program order, with its transforms' rules.

Its operands are the operation's inputs and, while it is differentiated, an anchor: see `_anchor`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import ad, batching, mlir, partial_eval
from mpi4py import MPI
from numpy.typing import NDArray

from perfkit import PerfkitError, region
from perfkit.adjoint import _internals

Array = NDArray[Any]
SAME_BATCH = (
    "Under vmap, jacfwd, jacrev or hessian, every rank needs the same batch size, "
    "and under vmap of jvp, an input that is batched on one rank must be batched on all."
)


@dataclass(frozen=True, eq=False)
class MpiOperation:
    """A function of NumPy arrays that communicates, and its derivatives."""

    name: str
    """That of its region, if it has one."""
    run: Callable[..., None]
    """`run(out, *inputs)` fills `out`. The arrays are XLA's own: it must not keep them."""
    result: jax.ShapeDtypeStruct
    transpose: Callable[..., jax.Array]
    """From `(cotangent, *inputs)`, the cotangent of the one input that is given as None."""
    tangent: Callable[..., jax.Array] | None = None
    """From `(apply, out, inputs, tangents)`. Left out, the operation is linear in each input."""
    in_place: bool = False
    """Whether `out` starts with the contents of the first input."""
    vectorized: bool = True
    """Whether `run` and `transpose` take arrays with more axes at the end."""
    comm: MPI.Comm | None = None
    """The ranks that must compare batch sizes first, unless `run` checks what it receives."""

    def __str__(self) -> str:
        return self.name


class _Communication(core.Effect):
    def __repr__(self) -> str:
        return "perfkit.adjoint communication"


EFFECT = _Communication()
mpi_p = core.Primitive("mpi")
mpi_p.multiple_results = True


def bind(operation: MpiOperation, *inputs: Any, anchor: Any = None, primal: bool = False) -> Any:
    """The result, and the next anchor if one was given. `primal` marks one of a `jvp`."""
    anchors = () if anchor is None else (anchor,)
    outs = mpi_p.bind(*inputs, *anchors, operation=operation, anchors=len(anchors), primal=primal)
    return outs if anchors else outs[0]


def split(args: Any, anchors: int) -> tuple[list[Any], list[Any]]:
    end = len(args) - anchors
    return list(args[:end]), list(args[end:])


def _abstract(*args: Any, operation: MpiOperation, anchors: int, primal: bool) -> Any:
    out = jax.core.ShapedArray(operation.result.shape, operation.result.dtype)
    return [out, *split(args, anchors)[1]], {EFFECT}


def _runner(operation: MpiOperation) -> Callable[..., None]:
    name, run = operation.name, operation.run

    def in_region(*arrays: Array) -> None:
        with region(name):
            run(*arrays)

    return in_region if name else run


def _on_host(operation: MpiOperation, *inputs: Any) -> Array:
    arrays = [np.asarray(x, order="C") for x in inputs]
    result = operation.result
    out = arrays[0].copy() if operation.in_place else np.empty(result.shape, result.dtype)
    _runner(operation)(out, *arrays)
    return out


def _eager(*args: Any, operation: MpiOperation, anchors: int, primal: bool) -> list[Any]:
    jax.effects_barrier()  # compiled operations may still be running
    inputs, rest = split(args, anchors)
    return [jnp.asarray(_on_host(operation, *inputs)), *rest]


def _lower(
    emit: Callable[..., Any],
    ctx: Any,
    *args: Any,
    operation: MpiOperation,
    anchors: int,
    primal: bool,
) -> list[Any]:
    inputs, rest = split(args, anchors)
    inner = ctx.replace(avals_in=ctx.avals_in[: len(inputs)], avals_out=ctx.avals_out[:1])
    out, token = emit(inner, operation, inputs, ctx.tokens_in.get(EFFECT))
    ctx.set_tokens_out(ctx.tokens_in.update_tokens(mlir.TokenSet({EFFECT: token})))
    return [out, *rest]


def _through_host(ctx: Any, operation: MpiOperation, inputs: list[Any], token: Any) -> Any:
    """On any device: copy to the host and back."""
    (out,), token, _ = mlir.emit_python_callback(
        ctx,
        lambda *arrays: (_on_host(operation, *arrays),),
        token,
        inputs,
        ctx.avals_in,
        ctx.avals_out,
        has_side_effect=True,
    )
    return out, token


def _on_buffers(ctx: Any, operation: MpiOperation, inputs: list[Any], token: Any) -> Any:
    """Hand XLA's buffers to the operation, as `buffer_callback` does, but with a token."""
    run, asarray = _runner(operation), np.asarray

    def callback(_context: Any, *buffers: Any) -> tuple[()]:  # inputs, token, out, token
        run(asarray(buffers[-2]), *map(asarray, buffers[:-3]))
        return ()

    ctx.module_context.add_host_callback(callback)
    avals_in, avals_out = ([*avals, _internals.TOKEN] for avals in (ctx.avals_in, ctx.avals_out))
    return jax.ffi.ffi_lowering(
        _internals.BUFFER_CALLBACK,
        has_side_effect=True,
        operand_output_aliases={0: 0} if operation.in_place else {},
    )(
        ctx.replace(avals_in=avals_in, avals_out=avals_out),
        *inputs,
        token,
        index=np.uint64(len(ctx.module_context.host_callbacks) - 1),
    )


def _jvp(
    primals: Any, tangents: Any, *, operation: MpiOperation, anchors: int, primal: bool
) -> Any:
    """Give every input a tangent, since another rank's may have one."""
    out, next_anchor = mpi_p.bind(*primals, operation=operation, anchors=anchors, primal=primal)
    *tangents, anchor = tangents
    if not jnp.issubdtype(out.dtype, jnp.inexact):
        return [out, next_anchor], [ad.Zero(jax.typeof(out).to_tangent_aval()), anchor]

    def apply(operation: MpiOperation, *inputs: Any) -> Any:
        nonlocal anchor
        result, anchor = bind(operation, *inputs, anchor=anchor)
        return result

    inputs = list(primals[:-1])
    tangents = [  # zeros that are linear in the anchor
        jnp.full(x.shape, anchor.sum(), x.dtype) if type(t) is ad.Zero else t
        for x, t in zip(inputs, tangents, strict=True)
    ]
    if operation.tangent:
        tangent = operation.tangent(apply, out, inputs, tangents)
    else:
        terms = [apply(operation, *inputs[:i], t, *inputs[i + 1 :]) for i, t in enumerate(tangents)]
        tangent = reduce(jnp.add, terms)
    return [out, next_anchor], [tangent, anchor]


def _transpose(
    cotangents: Any, *args: Any, operation: MpiOperation, anchors: int, primal: bool
) -> list[Any]:
    if not anchors:  # a rank whose input is constant would not get here
        raise PerfkitError(
            f"perfkit.adjoint's {operation} does not support linear_transpose, "
            "or the gradient of a custom_jvp rule that communicates. Use vjp or custom_vjp."
        )
    inputs = [None if ad.is_undefined_primal(x) else x for x in args[:-1]]
    pulled = operation.transpose(ad.instantiate_zeros(cotangents[0]), *inputs)
    return [pulled if x is None else None for x in inputs] + [None]


def _batch(
    axis: Any, args: Any, dims: Any, *, operation: MpiOperation, anchors: int, primal: bool
) -> Any:
    """Batch the result even if no input is batched, since another rank's may be.

    The exception is the primal half of a `jvp`, which `jacfwd` needs once for all its tangents.
    """
    (inputs, rest), (dims, rest_dims) = split(args, anchors), split(dims, anchors)
    once = primal and all(dim is None for dim in dims)
    if operation.comm is not None and operation.comm.size > 1:
        bind(_batch_check(operation.comm, -1 if once else axis.size), np.zeros(0, np.int32))
    if once:
        return [bind(operation, *inputs), *rest], [None, *rest_dims]
    if operation.vectorized:
        shape, (x,), (dim,) = operation.result.shape, inputs, dims
        x = jnp.moveaxis(batching.bdim_at_front(x, dim, axis.size), 0, -1)
        result = jax.ShapeDtypeStruct((*shape, axis.size), operation.result.dtype)
        return [bind(replace(operation, result=result), x), *rest], [len(shape), *rest_dims]

    def one(_: None, mapped: dict[int, Any]) -> Any:
        return None, bind(operation, *(mapped.get(i, x) for i, x in enumerate(inputs)))

    mapped = {i: jnp.moveaxis(inputs[i], dim, 0) for i, dim in enumerate(dims) if dim is not None}
    return [jax.lax.scan(one, None, mapped, axis.size)[1], *rest], [0, *rest_dims]


def _batch_check(comm: MPI.Comm, size: int) -> MpiOperation:
    def run(*_: Array) -> None:
        extremes = np.array([size, -size])
        comm.Allreduce(MPI.IN_PLACE, extremes, MPI.MAX)
        if extremes.sum():
            raise PerfkitError(f"The ranks' batches differ. {SAME_BATCH}")

    return MpiOperation("batch_check", run, jax.ShapeDtypeStruct((0,), np.int32), jnp.zeros_like)


def recompute(_policy: Any, unknown: Any, available: Any, eqn: Any) -> Any:
    """Under `checkpoint`, communicate again on the way back. JAX would save every result."""
    saved = [
        x for x, has in zip(eqn.invars, available, strict=True) if type(x) is core.Var and not has
    ]
    outs = len(eqn.outvars)
    return None if any(unknown) else eqn, eqn, [any(unknown)] * outs, [True] * outs, saved


_internals.register_ordered(_Communication)
mpi_p.def_impl(_eager)
mpi_p.def_effectful_abstract_eval(_abstract)
mlir.register_lowering(mpi_p, partial(_lower, _through_host), cacheable=False)
mlir.register_lowering(mpi_p, partial(_lower, _on_buffers), platform="cpu", cacheable=False)
ad.primitive_jvps[mpi_p] = _jvp
ad.primitive_transposes[mpi_p] = _transpose
batching.fancy_primitive_batchers[mpi_p] = _batch
partial_eval.partial_eval_jaxpr_custom_rules[mpi_p] = recompute
