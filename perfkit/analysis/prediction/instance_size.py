"""The size of instance that gets the most runs out of a machine."""

from functools import lru_cache

from perfkit.analysis.prediction.advice import Advice, Adviser
from perfkit.units import number, plural


def instance_size(
    adviser: Adviser, machine: int, smallest: int | None, deadline: float | None
) -> Advice:
    model, unit = adviser.model, adviser.unit
    smallest = smallest or int(model.ranks[0])
    if model.weak:
        return _none("In a weak series each size does different work, so none is the best.")
    if smallest > machine:
        return _none(
            f"The smallest measured size, {plural(smallest, unit)}, is larger than the machine. "
            "Give --smallest if the problem fits in fewer."
        )

    startup, sizes = adviser.allocation.startup, _sizes(tuple(model.ranks), smallest, machine)
    walls = {size: model.at(size) + startup for size in sizes}
    rates = {size: 3600 * (machine // size) / wall for size, wall in walls.items()}
    in_time = [size for size in sizes if deadline is None or walls[size] <= deadline]
    if not in_time:
        size = min(sizes, key=walls.__getitem__)
        return _none(
            f"No instance size meets the deadline: the fastest, {plural(size, unit)}, "
            f"is predicted to take {number(walls[size])} s."
        )

    def best(sizes: list[int]) -> int:
        """Of sizes that differ only by rounding, the largest, which finishes first."""
        enough = (1 - 1e-9) * max(map(rates.__getitem__, sizes))
        return max(size for size in sizes if rates[size] >= enough)

    size = best(in_time)
    seconds, low, high = wall = adviser.wall(size)
    sentence = (
        f"On a machine of {plural(machine, unit)}, the best throughput is from "
        f"{plural(machine // size, 'instances')} of {plural(size, unit)}: a predicted "
        f"{number(rates[size])} runs an hour, each taking {number(seconds)} s "
        f"({number(low)} to {number(high)})."
    )
    if deadline is not None and high > deadline:
        safe = [size for size in in_time if adviser.wall(size).high <= deadline]
        sentence += " That may miss the deadline; " + (
            f"{plural(best(safe), unit)} would meet it with the whole interval."
            if safe
            else "so may any other size."
        )
    figures = {"ranks": size, "instances": machine // size, "runs_per_hour": rates[size]}
    return Advice("instance_size", sentence, figures | wall._asdict())


@lru_cache(maxsize=16)  # series mostly share their counts
def _sizes(measured: tuple[float, ...], smallest: int, machine: int) -> list[int]:
    """Sizes that one would run: those measured, their doublings, and the machine's divisors."""
    doubled = {int(p) << k for p in (smallest, *measured) for k in range(machine.bit_length())}
    divisors = {d for d in range(1, int(machine**0.5) + 1) if machine % d == 0}
    sizes = doubled | divisors | {machine // d for d in divisors}
    return sorted(size for size in sizes if smallest <= size <= machine)


def _none(sentence: str) -> Advice:
    return Advice("instance_size", sentence, {"ranks": None})
