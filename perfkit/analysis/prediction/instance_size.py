"""The size of instance that gets the most runs out of a machine."""

from functools import lru_cache
from typing import Any

from perfkit.analysis.models.model import Model


def instance_size(
    model: Model, startup: float, machine: int, smallest: int | None, deadline: float | None
) -> dict[str, Any]:
    """Where no size is best, `ranks` is None and `obstacle` is `weak`, `machine` or `deadline`."""
    smallest = smallest or int(model.ranks[0])
    if model.weak or smallest > machine:
        return {
            "ranks": None,
            "obstacle": "weak" if model.weak else "machine",
            "smallest": smallest,
        }

    sizes = _sizes(tuple(model.ranks), smallest, machine)
    walls = {size: model.at(size) + startup for size in sizes}
    rates = {size: 3600 * (machine // size) / wall for size, wall in walls.items()}
    in_time = [size for size in sizes if deadline is None or walls[size] <= deadline]
    if not in_time:
        size = min(sizes, key=walls.__getitem__)
        return {"ranks": None, "obstacle": "deadline", "fastest": size, "seconds": walls[size]}

    def best(sizes: list[int]) -> int:
        """Of sizes that differ only by rounding, the largest, which finishes first."""
        enough = (1 - 1e-9) * max(map(rates.__getitem__, sizes))
        return max(size for size in sizes if rates[size] >= enough)

    size = best(in_time)
    figures: dict[str, Any] = {"ranks": size, "instances": machine // size, "machine": machine}
    figures["runs_per_hour"] = rates[size]
    figures |= {name: seconds + startup for name, seconds in model.predict(size)._asdict().items()}
    if deadline is not None and figures["high"] > deadline:
        safe = [size for size in in_time if model.predict(size).high + startup <= deadline]
        figures["safe_ranks"] = best(safe) if safe else None
    return figures


@lru_cache(maxsize=16)  # series mostly share their counts
def _sizes(measured: tuple[float, ...], smallest: int, machine: int) -> list[int]:
    """Sizes that one would run: those measured, their doublings, and the machine's divisors."""
    doubled = {int(p) << k for p in (smallest, *measured) for k in range(machine.bit_length())}
    divisors = {d for d in range(1, int(machine**0.5) + 1) if machine % d == 0}
    sizes = doubled | divisors | {machine // d for d in divisors}
    return sorted(size for size in sizes if smallest <= size <= machine)
