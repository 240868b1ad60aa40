"""Numbers as every view spells them."""

import math

MISSING = "–"


def number(value: float) -> str:
    """Three significant digits, and all the digits before the point."""
    if math.isnan(value):
        return MISSING
    if not 1e-5 <= abs(value) < 1e12:
        return f"{value:.3g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(float(f'{value:.3g}')))))}f}"


def percent(fraction: float) -> str:
    return MISSING if math.isnan(fraction) else f"{fraction:.0%}"


def counting(amount: int, unit: str) -> str:
    """As in "1 rank" and "3,600 ranks", from the plural."""
    singular = unit.removesuffix("es" if unit.endswith("sses") else "s")
    return f"{amount:,} {singular if amount == 1 else unit}"


def short_path(region: str) -> str:
    """A deep region's path in a sentence, as in "step/forward/…/KSPSolve/PCApply"."""
    names = region.split("/")
    return "/".join([*names[:2], "…", *names[-2:]]) if len(names) > 5 else region


def cost_unit(unit: str) -> str:
    """What `core_hours` holds, given what the scale counts."""
    return {"nodes": "node-hours", "GPUs": "GPU-hours"}.get(unit, "core-hours")


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]
