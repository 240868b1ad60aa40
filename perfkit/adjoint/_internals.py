"""All that `perfkit.adjoint` takes from JAX's private interfaces. `_self_test` checks it."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax._src import core, effects
from jax._src.interpreters import ad, partial_eval
from jax.extend.core import primitives
from jax.interpreters.ad import Zero

BUFFER_CALLBACK = "xla_buffer_python_cpu_callback"  # the target of `buffer_callback`
TOKEN = core.abstract_token
outside_all_traces = core.eval_context


def register_ordered(effect: type) -> None:
    """Keep what has this effect in program order, and allow it under every transform."""
    for registry in (
        effects.ordered_effects,
        effects.lowerable_effects,
        effects.control_flow_allowed_effects,
        effects.custom_derivatives_allowed_effects,
        effects.remat_allowed_effects,
        effects.partial_eval_kept_effects,
    ):
        registry.add_type(effect)


def intercept_differentiation(
    wanted: Callable[[Any, dict[str, Any]], bool], handle: Callable[..., Any]
) -> None:
    """Send each wanted primitive to `handle`, even where JAX would skip it as a constant.

    It is called as `handle(usual, trace, primitive, args, params)`. Others go their usual way.
    """

    def wrap(usual: Callable[..., Any]) -> Callable[..., Any]:
        def process_primitive(trace: Any, primitive: Any, args: Any, params: Any, /) -> Any:
            if wanted(primitive, params):
                return handle(usual, trace, primitive, args, params)
            return usual(trace, primitive, args, params)

        return process_primitive

    def inline(usual: Callable[..., Any]) -> Callable[..., Any]:
        def process_call(trace: Any, primitive: Any, call: Any, args: Any, params: Any, /) -> Any:
            closed = getattr(call.f, "args", ()) if primitive is primitives.closed_call_p else ()
            if closed and wanted(primitive, {"jaxpr": closed[0]}):
                with core.set_current_trace(trace):
                    return call.call_wrapped(*args)
            return usual(trace, primitive, call, args, params)

        return process_call

    kinds: list[Any] = [ad.JVPTrace, ad.LinearizeTrace]
    for kind in kinds:
        kind.process_primitive = wrap(kind.process_primitive)
        if "process_call" in vars(kind):  # until JAX 0.11.0, a closed call comes this way
            kind.process_call = inline(kind.process_call)


def inline_nested_jits(effect: Any) -> None:
    """Those with this effect: the XLA of JAX 0.12 can abort on a call that takes only a token."""
    usual = partial_eval.custom_staging_rules[primitives.jit_p]
    inline = jax.Inline.JAX_EARLY if hasattr(jax, "Inline") else True

    def stage(*args: Any, **params: Any) -> Any:
        if effect in params["jaxpr"].effects:
            params["inline"] = inline
        return usual(*args, **params)

    partial_eval.custom_staging_rules[primitives.jit_p] = stage


def is_forward_mode(trace: Any) -> bool:
    return isinstance(trace, ad.JVPTrace)


def has_tangent(trace: Any, x: Any) -> bool:
    return type(trace.to_primal_tangent_pair(x)[1]) is not Zero


def with_tangent(trace: Any, x: Any, linear: Callable[[Any], Any]) -> Any:
    """`x` as a variable of the trace. In reverse mode its tangent passes through `linear`."""
    if is_forward_mode(trace):
        return ad.JVPTracer(trace, x, x)
    with core.set_current_trace(trace.tangent_trace):
        # The backward pass takes the contents of a new reference for one more linear variable.
        return ad.LinearizeTracer(trace, x, linear(jax.ref.freeze(jax.new_ref(x))))


def scan_operands(params: dict[str, Any], args: Sequence[Any]) -> list[list[Any]]:
    """The constants, the carry and the scanned arrays."""
    if "ft_in" in params:  # from JAX 0.11
        constants, carried, _ = map(len, params["ft_in"].unpack())
    else:
        constants, carried = params["num_consts"], params["num_carry"]
    end = constants + carried
    return [list(args[:constants]), list(args[constants:end]), list(args[end:])]
