"""A fit as text or as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from perfkit.analysis.models.model import Model
from perfkit.analysis.models.parts import Part
from perfkit.analysis.prediction.advice import Advice
from perfkit.analysis.prediction.forecast import Fit
from perfkit.analysis.units import counting, number, percent
from perfkit.cli._output import print_json, print_paragraph, print_table, printable
from perfkit.store.source import Source

SHOWN_REGIONS = 8


def print_forecast(
    fit: Fit, source: Source, ranks: Sequence[int], advice: Mapping[str, list[Advice]]
) -> None:
    for note in source.notes:
        print_paragraph(note)
    parts: dict[str, dict[Part, Model]] = {}
    for part, model in fit.parts.items():
        parts.setdefault(part.series, {})[part] = model

    for series, sentence in fit.sentences.items():
        click.secho(f"\n{printable(series)}", bold=True)
        print_paragraph(sentence)
        if series in fit.models:
            counts = _counts(fit.models[series], ranks)
            _print_predictions(fit.models[series], counts, source.unit)
            if series in parts:
                _print_parts(parts[series], max(counts), source.unit)
        if series in advice:
            click.echo()
            for answer in advice[series]:
                print_paragraph(answer.sentence)


def _counts(model: Model, ranks: Sequence[int]) -> Sequence[int]:
    return ranks or [int(model.ranks[-1]) * factor for factor in (2, 4)]


def _print_predictions(model: Model, counts: Sequence[int], unit: str) -> None:
    predictions = [model.predict(count) for count in counts]
    columns = {
        unit: [f"{count:,}" for count in counts],
        "origin": ["predicted"] * len(counts),
        "seconds": [number(p.seconds) for p in predictions],
        "90% interval": [f"{number(p.low)} to {number(p.high)}" for p in predictions],
        "efficiency": [percent(model.efficiency(count)) for count in counts],
    }
    print_table(columns, left=["origin"])


def _print_parts(parts: Mapping[Part, Model], ranks: int, unit: str) -> None:
    times = {part: model.predict(ranks) for part, model in parts.items()}
    regions = sorted((p for p in parts if p.scope == "region"), key=lambda p: -times[p].seconds)
    shown = [*(p for p in parts if p.scope == "category"), *regions[:SHOWN_REGIONS]]
    more = f"; --json has all {len(regions)} regions" if len(regions) > SHOWN_REGIONS else ""
    click.echo(f"\nParts, each predicted by itself on {counting(ranks, unit)}{more}")
    columns = {
        "seconds": [number(times[p].seconds) for p in shown],
        "90% interval": [f"{number(times[p].low)} to {number(times[p].high)}" for p in shown],
        "part": [f"{p.scope} {p.name}" for p in shown],
        "formula": [parts[p].formula for p in shown],
    }
    print_table(columns, left=["part", "formula"])


def forecast_json(
    fit: Fit, source: Source, ranks: Sequence[int], advice: Mapping[str, list[Advice]]
) -> None:
    models = [
        {"series": series, "scope": "total", **_described(model, _counts(model, ranks))}
        for series, model in fit.models.items()
    ]
    for total in models:
        if total["series"] in advice:
            total["advice"] = [
                {"topic": topic, "sentence": sentence, **figures}
                for topic, sentence, figures in advice[total["series"]]
            ]
    for (series, scope, name), model in fit.parts.items():
        labels = {"series": f"{series}: {scope} {name}", "scope": scope, "of": series, "name": name}
        models.append(labels | _described(model, _counts(fit.models[series], ranks)))
    unfitted = [{"series": series, "reason": reason} for series, reason in fit.unfitted.items()]
    print_json({"unit": source.unit, "models": models, "unfitted": unfitted, "notes": source.notes})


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
