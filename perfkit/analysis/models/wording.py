"""One plain sentence for a series: its model, or why it has none."""

import math
from collections.abc import Sequence

import numpy as np

from perfkit.analysis.models.model import FEWEST_POINTS, Model
from perfkit.units import plural


def model_sentence(model: Model, unit: str) -> str:
    kind = "Weak" if model.weak else "Strong"
    points = f"{len(model.ranks)} points" + (", some emulated" if model.emulated else "")
    if model.over_size:
        return f"{kind} scaling over ranks and size: {model.formula}, in seconds on p {unit}."
    if not model.is_law:
        return (
            f"{kind} scaling {_against_classic_law(model, points)}, "
            f"so predictions continue the latest trend: {model.formula}, in seconds on p {unit}."
        )
    serial = model.curve.serial_fraction
    fraction = "" if serial is None else f", with a serial fraction of {100 * serial:.3g}%"
    return (
        f"{kind} scaling follows {model.curve.name} ({points}): "
        f"{model.formula}, in seconds on p {unit}{fraction}."
    )


def _against_classic_law(model: Model, points: str) -> str:
    """How well Amdahl's law, or for a weak series Gustafson's, describes the points."""
    ranks, seconds = np.array(model.ranks), np.array(model.seconds)
    amounts = 1 / seconds if model.weak else seconds
    columns = np.column_stack([1 / amounts, 1 / (ranks * amounts)])
    both = np.linalg.lstsq(columns, np.ones(len(ranks)))[0]
    name = "Gustafson's law" if model.weak else "Amdahl's law"
    if both.min() < 0:
        return f"shows no law clearly enough ({points}; {name} does not fit)"
    miss = np.abs((columns @ both) ** (-1 if model.weak else 1) - 1).max()
    serial = both[int(model.weak)] / both.sum()
    law = f"{name}, with a serial fraction of {100 * serial:.2g}%"
    if miss < 0.03:
        within = f"within {math.ceil(100 * miss) or 1}% of {law}"
        return f"is {within}, but that may be chance ({points})"
    return f"shows no law clearly enough ({points}; {law}, is up to {miss:.0%} off)"


def too_few_sentence(ranks: Sequence[int], unit: str) -> str:
    """Why a series measured at only these counts has no model, and which runs would help most."""
    if not ranks:
        return "No law can be fitted, since no run finished with a time above zero."
    *wanted, last = (ranks[-1] * 2 ** (k + 1) for k in range(FEWEST_POINTS - len(ranks)))
    runs = f"Runs on {wanted[0]:,} and" if wanted else "A run on"
    have = "".join(f"{count:,} and " for count in ranks[:-1]) + plural(ranks[-1], unit)
    return (
        f"Too few points to fit a law: it takes {FEWEST_POINTS}, and there are times only for "
        f"{have}. {runs} {plural(last, unit)} would help most."
    )
