"""Making every rank differentiate every operation.

JAX skips the derivative of what has constant inputs, and may drop, reorder or move out of a loop
what nothing depends on. If it does so on some ranks only, the others wait for ever. So whatever
communicates is traced again with an anchor: an empty array that has a tangent, and that each
operation hands to the next. JAX's own rules for `jit`, `scan` and the rest then suffice.
"""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import jax
import numpy as np
from jax import lax
from jax.extend import core
from jax.extend.core import primitives
from jax.interpreters import ad, batching, mlir, partial_eval

from perfkit import PerfkitError
from perfkit.adjoint import _internals
from perfkit.adjoint._primitive import EFFECT, bind, mpi_p, recompute, split
from perfkit.adjoint._requirements import unsupported

ANCHOR = np.zeros((0, 7, 0), np.float32)  # known by its shape
# These have derivatives of the user's own, which alone decide what communicates.
CUSTOM = primitives.custom_jvp_call_p, primitives.custom_vjp_call_p, primitives.linear_solve_p

Params = dict[str, Any]
_traced: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


def install() -> None:
    _internals.intercept_differentiation(_communicates, _differentiate)
    _internals.inline_nested_jits(EFFECT)


def _jaxprs(params: Params) -> list[Any]:
    values = (x for value in params.values() for x in (value if type(value) is tuple else [value]))
    return [x for x in values if hasattr(x, "eqns")]


def _communicates(primitive: Any, params: Params) -> bool:
    return primitive is mpi_p or any(EFFECT in jaxpr.effects for jaxpr in _jaxprs(params))


def _differentiate(
    usual: Callable[..., Any], trace: Any, primitive: Any, args: Sequence[Any], params: Params
) -> Any:
    active = [x for x in args if _internals.has_tangent(trace, x)]
    forward = _internals.is_forward_mode(trace)
    if primitive is primitives.while_p and not forward:
        return _refuse_while() if active else usual(trace, primitive, args, params)
    if primitive in CUSTOM or any(jax.typeof(x).shape == ANCHOR.shape for x in active):
        return usual(trace, primitive, args, params)
    anchor = _internals.with_tangent(trace, ANCHOR, _first_p.bind)
    with core.set_current_trace(trace):
        if primitive is mpi_p:
            return _equation(forward, primitive, params, anchor, *args)[1]
        anchored = _anchored(forward, primitive, params, tuple(map(jax.typeof, args)))
        return core.jaxpr_as_fun(anchored)(anchor, *args)[1:]


def _anchored(forward: bool, primitive: Any, params: Params, avals: tuple[Any, ...]) -> Any:
    """Traced once, so that outside `jit` it is also compiled once."""
    first, *others = _jaxprs(params)
    settings = [value for name, value in params.items() if not _jaxprs({name: value})]
    key = forward, primitive, avals, *settings, *map(weakref.ref, others)
    known = _traced.setdefault(first, {})
    if key not in known:
        function: Any = partial(_equation, forward, primitive, params)
        if primitive is primitives.jit_p:
            function = jax.jit(function)
        known[key] = jax.make_jaxpr(function)(ANCHOR, *avals)
    return known[key]


def _equation(forward: bool, primitive: Any, params: Params, anchor: Any, *args: Any) -> Any:
    """The next anchor and the results, of one primitive that communicates."""
    run = partial(_evaluate, forward)
    if primitive is mpi_p:
        inputs, spent = split(args, params["anchors"])  # that of an earlier derivative
        primal = forward or params["primal"]
        out, anchor = bind(params["operation"], *inputs, anchor=anchor, primal=primal)
        return anchor, [out, *spent]
    if primitive is _last_p:
        return anchor, args
    if primitive in (primitives.jit_p, primitives.closed_call_p):
        return run(*_jaxprs(params), anchor, *args)
    if primitive is primitives.remat_p:
        barrier = bool(np.any(params["prevent_cse"]))
        body = partial(run, params["jaxpr"])
        return jax.checkpoint(body, prevent_cse=barrier, policy=params["policy"])(anchor, *args)
    if primitive is primitives.cond_p:
        branches = [partial(run, branch) for branch in params["branches"]]
        return lax.switch(args[0], branches, anchor, *args[1:])
    if primitive is primitives.scan_p:
        return _scan(run, params, anchor, args)
    if primitive is primitives.while_p:
        if forward:
            return _while(run, params, anchor, args)
        return anchor, _bind(primitive, params, *_constant(args))
    if primitive in CUSTOM:
        return anchor, _bind(primitive, params, *args)
    raise PerfkitError(unsupported(f"it cannot differentiate a {primitive} that communicates"))


def _scan(run: Callable[..., Any], params: Params, anchor: Any, args: Sequence[Any]) -> Any:
    constants, start, scanned = _internals.scan_operands(params, args)

    def step(state: Any, x: list[Any]) -> Any:
        anchor, outs = run(params["jaxpr"], state[0], *constants, *state[1], *x)
        return (anchor, outs[: len(start)]), outs[len(start) :]

    settings = {name: params[name] for name in ("length", "reverse", "unroll")}
    (anchor, end), stacked = lax.scan(step, (anchor, start), scanned, **settings)
    return anchor, [*end, *stacked]


def _while(run: Callable[..., Any], params: Params, anchor: Any, args: Sequence[Any]) -> Any:
    first = params["cond_nconsts"]
    last = first + params["body_nconsts"]
    return lax.while_loop(
        lambda state: run(params["cond_jaxpr"], state[0], *args[:first], *state[1])[1][0],
        lambda state: run(params["body_jaxpr"], state[0], *args[first:last], *state[1]),
        (anchor, list(args[last:])),
    )


def _evaluate(forward: bool, closed: Any, anchor: Any, *args: Any) -> Any:
    """As `eval_jaxpr`, handing the anchor from each equation that communicates to the next."""
    jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *args], strict=True))

    def read(x: Any) -> Any:
        return x.val if isinstance(x, core.Literal) else values[x]

    for eqn in jaxpr.eqns:
        inputs = map(read, eqn.invars)
        with eqn.ctx.manager:
            if EFFECT in eqn.effects:
                anchor, outs = _equation(forward, eqn.primitive, eqn.params, anchor, *inputs)
            else:
                outs = _bind(eqn.primitive, eqn.params, *inputs)
        values.update(zip(eqn.outvars, outs, strict=True))
    if EFFECT in jaxpr.effects:
        anchor = _last_p.bind(anchor)
    return anchor, list(map(read, jaxpr.outvars))


def _bind(primitive: Any, params: Params, *args: Any) -> Any:
    outs = primitive.bind(*args, **primitive.get_bind_params(params))
    return outs if primitive.multiple_results else [outs]


def _refuse_while(*_: Any) -> NoReturn:
    raise PerfkitError(
        "perfkit.adjoint does not support the gradient of a while_loop that communicates. "
        "Use scan, or give the loop a custom_vjp."
    )


def _lower_identity(ctx: Any, anchor: Any) -> list[Any]:
    ctx.set_tokens_out(ctx.tokens_in)
    return [anchor]


def _identity(name: str, effects: set[Any]) -> core.Primitive:
    """A primitive that hands an anchor on, and drops its cotangent."""
    primitive = core.Primitive(name)
    primitive.def_impl(lambda x: x)
    primitive.def_effectful_abstract_eval(lambda x: (x, effects))
    mlir.register_lowering(primitive, _lower_identity, cacheable=False)
    ad.deflinear(primitive, lambda _: [None])
    batching.defvectorized(primitive)
    partial_eval.partial_eval_jaxpr_custom_rules[primitive] = recompute
    return primitive


_constant = jax.custom_jvp(lambda args: args)
_constant.defjvp(_refuse_while)
_first_p = _identity("first_anchor", set())
ad.defjvp(_first_p, None)  # an anchor has a tangent only for the derivative that made it
_last_p = _identity("last_anchor", {EFFECT})  # keeps alive all that it came from
