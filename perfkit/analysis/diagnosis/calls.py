"""A point's MPI calls: which cost most, once what is already explained is taken off them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_BOOKKEEPING = ("MPI_Init", "MPI_Finalize", "MPI_File")  # never part of `communication`
_PYTHON_RECEIVES = ("MPI_Mprobe", "MPI_Mrecv")


class Call(NamedTuple):
    """One function, called in one region by one library. Amounts are means over ranks."""

    region: str
    function: str
    library: str
    calls: float
    bytes: float
    seconds: float


@dataclass(frozen=True)
class Function:
    """The same, over all regions and libraries."""

    function: str
    calls: float
    bytes: float
    seconds: float


def communicating(calls: Iterable[Call], seconds_in: Mapping[str, float]) -> list[Call]:
    """The calls outside startup, ranked. `seconds_in` is the communication of each region.

    What a region's calls took beyond that was a wait for another rank's startup.
    """
    timed = []
    for region, own in _by_region(calls).items():
        if region in seconds_in:
            own = ranked(call for call in own if not call.function.startswith(_BOOKKEEPING))
            timed += less(own, sum(call.seconds for call in own) - seconds_in[region])
    return ranked(timed)


def ranked(calls: Iterable[Call]) -> list[Call]:
    """The region with the most MPI time first, and in it the function that takes longest."""
    regions = _by_region(sorted(calls, key=lambda call: -call.seconds)).values()
    order = sorted(regions, key=lambda own: -sum(call.seconds for call in own))
    return [call for own in order for call in own]


def less(calls: Sequence[Call], seconds: float) -> list[Call]:
    """With `seconds` taken off, from the first call on."""
    left = []
    for call in calls:
        taken = max(0, min(seconds, call.seconds))
        left.append(call._replace(seconds=call.seconds - taken) if taken else call)
        seconds -= taken
    return left


def costliest_functions(calls: Iterable[Call], most: int = 5) -> list[Function]:
    amounts = defaultdict(list)
    for call in calls:
        amounts[call.function].append((call.calls, call.bytes, call.seconds))
    totals = (Function(name, *map(sum, zip(*rows, strict=True))) for name, rows in amounts.items())
    return sorted(totals, key=lambda total: -total.seconds)[:most]


def as_typed(function: str, calls: Iterable[Call]) -> str:
    """A function's name, with the one that the user wrote if that differs."""
    python = any(call.function == function and call.library == "mpi4py" for call in calls)
    return f"{function} (mpi4py's recv)" if python and function in _PYTHON_RECEIVES else function


def _by_region(calls: Iterable[Call]) -> dict[str, list[Call]]:
    regions = defaultdict(list)
    for call in calls:
        regions[call.region].append(call)
    return regions
