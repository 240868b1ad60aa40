"""A series' model in words, or why it has none."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from perfkit.units import number, plural

if TYPE_CHECKING:
    from perfkit.analysis.models.model import Model

FAR = 16  # times the largest count
SHOWN_JUMPS = 5
TOO_FAST = 8  # times ideal scaling, from one point to the next


def model_sentence(model: "Model", classic: tuple[float, float] | None, unit: str) -> str:
    """`classic` comes from `classic_law`."""
    points = f"{len(model.ranks)} points" + (" (some emulated)" if model.emulated else "")
    if model.is_law and model.join:
        points = f"{len(model.ranks) - model.join} emulated points"
    formula = f"{model.formula}, in seconds on p {unit}."
    if model.over_size:
        return f"{'Weak' if model.weak else 'Strong'} scaling over ranks and size: {formula}"
    if model.is_law:
        serial = model.curve.serial_fraction
        fraction = "" if serial is None else f" The serial fraction is {100 * serial:.3g}%."
        return f"The {points} follow {model.curve.name}: {formula}{fraction}"
    if model.law:
        return (
            f"The {points} may follow {model.law.name}, so predictions lie between that and "
            f"their latest trend: {formula}"
        )
    name = "Gustafson's law" if model.weak else "Amdahl's law"
    verdict = f" {name} does not fit." * (len(model.ranks) - model.join > 2)
    if classic:
        verdict = (
            f" {name} fits within {math.ceil(100 * classic[1]) or 1}%, with a serial fraction of "
            f"{100 * classic[0]:.3g}%."
        )
    return f"Predictions extend the latest trend of the {points}: {formula}{verdict}"


def too_few_sentence(ranks: Sequence[int], needed: int, unit: str) -> str:
    """Why a series measured at only these counts has no model, and which runs would help most."""
    if not ranks:
        return "Nothing can be predicted, since no run finished with a time above zero."
    *wanted, last = (ranks[-1] * 2 ** (k + 1) for k in range(needed - len(ranks)))
    runs = f"Runs on {wanted[0]:,} and" if wanted else "A run on"
    have = "".join(f"{count:,} and " for count in ranks[:-1]) + plural(ranks[-1], unit)
    return (
        f"A prediction needs {needed} points, and there are times only for {have}. "
        f"{runs} {plural(last, unit)} would help most."
    )


def jump_warnings(models: Mapping[str, "Model"], unit: str) -> list[str]:
    lines = []
    for series, model in models.items():
        for (p, before), (q, after) in pairwise(zip(model.ranks, model.seconds, strict=True)):
            if before / after > TOO_FAST * (1 if model.weak else q / p):
                lines.append(
                    f"{series!r} is {number(before / after)} times faster on "
                    f"{plural(int(q), unit)} than on {p:,.0f}, which scaling cannot explain. "
                    "Check that the run finished."
                )
    return lines[:SHOWN_JUMPS]


def far_warnings(models: Sequence["Model"], counts: Sequence[int], unit: str) -> list[str]:
    largest, asked = int(min((m.ranks[-1] for m in models), default=0)), max(counts, default=0)
    if not largest or asked <= FAR * largest:
        return []
    return [
        f"{plural(asked, unit)} is {asked // largest:,} times the {largest:,} at which a series "
        f"ends. Intervals have been checked only up to {FAR} times."
    ]
