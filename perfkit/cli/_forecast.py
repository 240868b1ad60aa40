"""A fit as text, as CSV or for JSON."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from perfkit.analysis.models.model import Model
from perfkit.analysis.models.parts import Part
from perfkit.analysis.prediction.advice import Advice
from perfkit.analysis.prediction.forecast import Fit
from perfkit.analysis.scaling.tables import in_own_units
from perfkit.cli._output import heading, paragraph, records, table
from perfkit.store.source import Source
from perfkit.units import cost_unit, interval, number, percent, plural

SHOWN_REGIONS = 8


def forecast_lines(
    fit: Fit, source: Source, ranks: Sequence[int], advice: Mapping[str, list[Advice]]
) -> Iterator[str]:
    yield from map(paragraph, source.notes)
    predictions, parts = defaultdict(list), defaultdict[str, dict[Part, Model]](dict)
    for row in records(fit.predict(ranks)):
        predictions[row["series"]].append(row)
    for part, model in fit.parts.items():
        parts[part.series][part] = model

    for series, sentence in fit.sentences.items():
        yield heading(series)
        yield paragraph(sentence)
        if rows := predictions[series]:
            yield _predictions(rows, source.unit)
            if series in parts:
                yield from _parts(parts[series], max(row["ranks"] for row in rows), source.unit)
            yield ""
            yield from (paragraph(answer.sentence) for answer in advice[series])


def _predictions(rows: Sequence[dict[str, Any]], unit: str) -> str:
    columns = {
        unit: [f"{row['ranks']:,}" for row in rows],
        "origin": [row["origin"] for row in rows],
        "seconds": [number(row["seconds"]) for row in rows],
        "90% interval": [interval(row["low"], row["high"]) for row in rows],
        "efficiency": [percent(row["efficiency"]) for row in rows],
        cost_unit(unit): [number(row["core_hours"]) for row in rows],
    }
    return table(columns, left=["origin"])


def _parts(parts: Mapping[Part, Model], ranks: int, unit: str) -> Iterator[str]:
    times = {part: model.predict(ranks) for part, model in parts.items()}
    # By the intervals' low ends, or a tiny region's noise would come first.
    regions = sorted((p for p in parts if p.scope == "region"), key=lambda p: -times[p].low)
    shown = [*(p for p in parts if p.scope == "category"), *regions[:SHOWN_REGIONS]]
    more = f"; --json has all {len(regions):,} regions" if len(regions) > SHOWN_REGIONS else ""
    yield "\n" + paragraph(f"Parts, each predicted by itself on {plural(ranks, unit)}{more}")
    columns = {
        "part": [f"{p.scope} {p.name}" for p in shown],
        "seconds": [number(times[p].seconds) for p in shown],
        "90% interval": [interval(times[p].low, times[p].high) for p in shown],
        "formula": [parts[p].formula for p in shown],
    }
    yield table(columns, left=["part", "formula"])


def forecast_csv(fit: Fit, source: Source, ranks: Sequence[int]) -> str:
    from perfkit.store.export import to_csv

    return to_csv(in_own_units(fit.predict(ranks), source.unit))


def forecast_json(
    fit: Fit, source: Source, ranks: Sequence[int], advice: Mapping[str, list[Advice]]
) -> dict[str, Any]:
    models = []
    for series, model in fit.models.items():
        total = {"series": series, "scope": "total"} | _described(model, ranks or model.next_counts)
        answers = [{"topic": t, "sentence": s, **figures} for t, s, figures in advice[series]]
        models.append(total | {"advice": answers})
    for (series, scope, name), model in fit.parts.items():
        labels = {"series": f"{series}: {scope} {name}", "scope": scope, "of": series, "name": name}
        models.append(labels | _described(model, ranks or fit.models[series].next_counts))
    unfitted = [{"series": series, "reason": reason} for series, reason in fit.unfitted.items()]
    return {"unit": source.unit, "models": models, "unfitted": unfitted, "notes": source.notes}


def _described(model: Model, counts: Sequence[int]) -> dict[str, Any]:
    curve = model.curve
    return {
        "kind": "weak" if model.weak else "strong",
        "law": curve.name if model.is_law else None,
        "formula": model.formula,
        "serial_fraction": curve.serial_fraction if model.is_law else None,
        "predictions": [
            {"ranks": count, "origin": "predicted", **model.predict(count)._asdict()}
            for count in counts
        ],
    }
