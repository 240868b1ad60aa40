"""What `perfkit.fit` returns: the models of a study, their predictions and their advice."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import pandas as pd

from perfkit.analysis.models.model import Model, Prediction, fit_models
from perfkit.analysis.models.parts import Part, category_models, region_models
from perfkit.analysis.models.points import points_to_fit
from perfkit.analysis.models.sizes import Sizes, size_models
from perfkit.analysis.models.wording import model_sentence, too_few_sentence
from perfkit.analysis.prediction.advice import Advice, Adviser, Questions
from perfkit.analysis.prediction.instance_size import instance_size
from perfkit.analysis.scaling.points import counted
from perfkit.errors import PerfkitError, unknown
from perfkit.store.source import Source

MOST_RANKS = 2**31 - 1


class Fit:
    """`models` has one for each series with enough points; `sentences` speaks of all series."""

    def __init__(self, source: Source, size: Mapping[str, Sizes] | None = None) -> None:
        self._source = source
        self._runs = counted(source.runs)
        self._points = points_to_fit(self._runs)
        self.models: dict[str, Model] = fit_models(self._points)
        self._names: list[str] = source.runs["series"].unique().tolist()
        self._nearest: dict[str, str] = {}
        """For a model at a problem size that was asked for, the measured series most like it."""
        if size:
            sized = size_models(self._runs, self._points, self.models, size)
            self.models = {name: model for name, (model, _) in sized.items()}
            self._nearest = {name: nearest for name, (_, nearest) in sized.items()}
            self._names = list(sized)

    def __repr__(self) -> str:
        return "\n".join(f"{series}: {sentence}" for series, sentence in self.sentences.items())

    @property
    def formulas(self) -> dict[str, str]:
        return {series: model.formula for series, model in self.models.items()}

    @cached_property
    def sentences(self) -> dict[str, str]:
        """For every series: its law, or why it has none and which run would help most."""
        unit = self._source.unit
        return {
            series: self.unfitted.get(series) or model_sentence(self.models[series], unit)
            for series in self._names
        }

    @cached_property
    def unfitted(self) -> dict[str, str]:
        """The sentences of the series that have too few points."""
        have: dict[str, list[int]] = {name: [] for name in self._names if name not in self.models}
        if have:
            for series, ranks in self._points[["series", "ranks"]].itertuples(index=False):
                have.get(series, []).append(ranks)
        return {name: too_few_sentence(ranks, self._source.unit) for name, ranks in have.items()}

    @cached_property
    def parts(self) -> dict[Part, Model]:
        """The models of each series' categories and regions."""
        if self._nearest:
            return {}
        return category_models(self._runs) | region_models(self._runs, self._regions)

    def predict(self, ranks: int | Iterable[int]) -> pd.DataFrame:
        """Each series' time at these counts, with a 90% interval."""
        counts = rank_counts(ranks)
        rows = [(name, p, *model.predict(p)) for name, model in self.models.items() for p in counts]
        return _predictions(rows, ["series", "ranks"])

    def predict_parts(self, ranks: int | Iterable[int]) -> pd.DataFrame:
        """The same for each category and region."""
        counts = rank_counts(ranks)
        rows = [(*part, p, *model.predict(p)) for part, model in self.parts.items() for p in counts]
        return _predictions(rows, [*Part._fields, "ranks"])

    def advice(self, series: str, **questions: Any) -> list[Advice]:
        """Answers to `Questions`, each with a `sentence` and its `figures`."""
        if series in self.unfitted:
            return []
        if series not in self.models:
            raise unknown("series", series, self.models)
        asked = Questions(**questions)
        costs = self._costs[self._nearest.get(series, series)]
        regions = {} if self._nearest else self._own_times.get(series, {})
        adviser = Adviser(self.models[series], self._source.unit, regions, *costs)
        advice = list(adviser.advise(asked))
        if asked.machine:
            advice.append(instance_size(adviser, asked.machine, asked.smallest, asked.deadline))
        return advice

    @cached_property
    def _regions(self) -> pd.DataFrame:
        return self._source.table("regions")

    @cached_property
    def _own_times(self) -> dict[str, dict[str, Model]]:
        models: dict[str, dict[str, Model]] = {}
        for part, model in region_models(self._runs, self._regions, own=True).items():
            models.setdefault(part.series, {})[part.name] = model
        return models

    @cached_property
    def _costs(self) -> dict[Any, Any]:
        """The untimed seconds, cores per rank and nodes, at each series' largest point."""
        runs = self._runs
        runs = runs[runs["ranks"] == runs.groupby("series")["ranks"].transform("max")]
        untimed = (runs["wall_seconds"] - runs["seconds"]).where(runs["origin"] == "measured")
        costs = runs[["series"]].assign(
            startup=untimed.fillna(runs["startup"]).fillna(0).clip(lower=0),
            cores=(runs["cores"] / runs["ranks"]).fillna(runs["threads"]),
            nodes=runs["nodes"].astype(float).where(runs["origin"] == "measured"),
        )
        return {name: rest for name, *rest in costs.groupby("series").median().itertuples()}


def rank_counts(ranks: int | Iterable[int]) -> list[int]:
    counts = list(ranks) if isinstance(ranks, Iterable) else [ranks]
    for count in counts:
        if isinstance(count, str) or not 1 <= count <= MOST_RANKS or count != int(count):
            raise PerfkitError(
                f"Cannot predict for {count!r} ranks. Give whole numbers from 1 to {MOST_RANKS:,}."
            )
    return [int(count) for count in counts]


def _predictions(rows: list[Any], keys: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=[*keys, *Prediction._fields]).assign(origin="predicted")
    return table.astype({"ranks": "int64", **dict.fromkeys(Prediction._fields, "float64")})
