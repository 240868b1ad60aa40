"""What shows a loss, from its row of `Study.losses`."""

import re
import shlex
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import pandas as pd

from perfkit.store.schema import TRANSPORTS, UNMARKED, WAITING
from perfkit.units import amount, capital, number, short_path

_PYTHON_RECEIVES = ("MPI_Mprobe", "MPI_Mrecv")


def detail(loss: Any) -> str:
    if loss.is_rest:
        return "It is spread over many functions."
    sentence = _BY_SIGN[loss.sign](loss)
    sentence = f"Its largest part: {sentence}" if loss.spread else capital(sentence)
    return sentence + _callee(loss) + _once(loss)


def set_up_advice(loss: Any) -> str:
    """Samples show when a function ran, but not whether a longer run would repeat it."""
    if not loss.is_early or pd.notna(loss.occurs):
        return ""
    advice = " Most other work comes after it. If it is set-up, it matters less in a longer run"
    if not loss.beside:
        return f"{advice}."
    return f"{advice}; --region {shlex.quote(loss.beside)} shows the main work without it."


def _uneven(loss: Any) -> str:
    others = number(round(loss.reference, 4))
    sentence = (
        f"rank {loss.rank:.0f} spends {number(loss.spent)} s in {_code(loss)}"
        f"{'' if loss.culprit else _around(loss, ', mostly ')}; the other ranks average {others} s."
    )
    if loss.idle:
        return f"{sentence} They sit idle meanwhile."
    return f"{sentence} They wait for it in {_call(loss)}." if loss.function else sentence


def _unscaled(loss: Any) -> str:
    spent = f"{number(loss.spent)} s per rank"
    if not loss.reference:
        return f"{_code(loss)} takes {spent}, and no time at the baseline."
    verb = "does not scale" if loss.kind == "serial section" else "scales poorly"
    return f"{_code(loss)} {verb}: {spent}, where ideal scaling gives {number(loss.reference)} s."


def _overhead(loss: Any) -> str:
    return (
        f"{_code(loss)} takes {number(loss.spent)} s per rank, while the numerical work "
        f"takes {number(loss.reference)} s."
    )


def _calls(loss: Any) -> str:
    sentence = f"{amount(loss.calls)} call{'s' * (loss.calls != 1)} of {_function(loss)} per rank"
    sentence += f", of {amount(loss.bytes / loss.calls)} bytes each," if loss.bytes else ""
    sentence += f" take{'s' * (loss.calls == 1)} {number(loss.spent)} s{_inside(loss.region)}"
    sentence += f", mostly in {_code(loss)}." if loss.culprit else "."
    if loss.reference < loss.spent:
        sentence += f" Waiting for uneven work explains all but {number(loss.reference)} s of that."
    return sentence


def _waits(loss: Any) -> str:
    where = _around(loss, "") or f"in {_place(loss.region)}"
    return f"ranks wait in {_call(loss)}, longest for rank {loss.rank:.0f} while it is {where}."


def _mpi(loss: Any) -> str:
    region, _, library = loss.region.rpartition("/")
    if library not in TRANSPORTS[1:]:
        region, library = loss.region, "MPI"
    where = f" in {_code(loss)}" if loss.culprit else _inside(region)
    if library == WAITING:
        return f"a rank waits {number(loss.spent)} s for other processes{where}."
    name = library if library.isupper() else f"`{library}`"
    if loss.callee_library == "MPI" and loss.callee:
        name = loss.callee
    return f"{name} takes {number(loss.spent)} s per rank{where}, waiting included."


def _threads(loss: Any) -> str:
    rest = "The rest is serial code, uneven work or waiting."
    if loss.culprit:
        rest = f"{_code(loss)} gains least from more threads."
    return (
        f"of a rank's {number(loss.spent)} s outside MPI, its threads compute for "
        f"{number(loss.reference)} s on average. {rest}"
    )


_BY_SIGN: dict[str, Callable[[Any], str]] = {
    "uneven": _uneven,
    "unscaled": _unscaled,
    "overhead": _overhead,
    "calls": _calls,
    "waits": _waits,
    "mpi": _mpi,
    "threads": _threads,
}


def _once(loss: Any) -> str:
    if loss.occurs != "once" or loss.sign == "calls":  # whose sentence counts the calls
        return ""
    if pd.isna(loss.once_before):
        return " It occurs once, not in every step."
    return (
        f" Of that, {number(loss.once_seconds)} s occurs once, before a call of "
        f"{loss.once_before}, and not in every step."
    )


def _code(loss: Any) -> str:
    """A function with its source and its caller, or else a region."""
    if not loss.culprit:
        return _place(loss.region)
    source = _library(loss.culprit_library)
    if loss.culprit.startswith("("):
        return f"unnamed code in {source}"
    if pd.notna(loss.line):
        source = f"{source if source.endswith('.py') else PurePath(loss.file).name}:{loss.line:.0f}"
    caller = f", under `{loss.under}`" if loss.under else ""
    return f"`{loss.culprit}` ({source}{caller})"


def _library(name: str) -> str:
    return re.sub(r"(\.(abi3|cpython-[\w-]+))?\.so[.\d]*$", "", name)


def _callee(loss: Any) -> str:
    library = _library(loss.callee_library.partition("/")[0])
    call = f" (`{loss.callee}`)" if loss.callee and not loss.callee.startswith("(") else ""
    if loss.sign in ("calls", "mpi") or library + call in ("", "libc"):
        return ""
    return f" Most of its time is in {library}{call}."


def _place(region: str) -> str:
    return "code outside any region" if region == UNMARKED else f"'{short_path(region, 40)}'"


def _inside(region: str) -> str:
    return "" if region in ("", UNMARKED) else f" in {_place(region)}"


def _function(loss: Any) -> str:
    """With the name that the user wrote, if that differs."""
    python = loss.library == "mpi4py" and loss.function in _PYTHON_RECEIVES
    return f"{loss.function} (mpi4py's recv)" if python else str(loss.function)


def _call(loss: Any) -> str:
    return _function(loss) + _inside(loss.call_region)


def _around(loss: Any, lead: str) -> str:
    """Unmarked code is known by the MPI calls around it."""
    if pd.isna(loss.late_after):
        return ""
    if pd.isna(loss.late_before):
        return f"{lead}itself in {loss.late_after}"
    if loss.late_after == loss.late_before:
        return f"{lead}between one {loss.late_after} and the next"
    return f"{lead}between {loss.late_after} and {loss.late_before}"
