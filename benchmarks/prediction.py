"""How well real series are predicted when their largest one or two rank counts are held out.

    python benchmarks/prediction.py DATA

DATA is a folder with `series.csv` (source, series, kind, ranks, rep, seconds) and Extra-P's
predictions for the same cases in `extrap_predictions.csv`. At least four counts are fitted. An
error is |predicted / measured - 1|, against the mean of the held-out runs.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from perfkit.analysis.models.model import fit_models
from perfkit.analysis.models.points import points_to_fit
from perfkit.analysis.models.tuning import TUNING

BENDS, GROWTHS, CAUTIONS = np.arange(0, 3.1, 0.5), (0.05, 0.1, 0.15), (3, 5, 7)
WIDTHS = np.arange(2, 4.1, 0.25)


def cases(data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The points to fit, and those held out with the predictions of the other methods."""
    fitted, held = [], []
    for (source, series, kind), runs in pd.read_csv(data / "series.csv").groupby(
        ["source", "series", "kind"]
    ):
        means = runs.groupby("ranks")["seconds"].mean()
        for count in (n for n in (1, 2) if len(means) - n >= 4):
            case = f"{source} {series} {count}"
            (before, earlier), (last, latest) = means.iloc[-count - 2 : -count].items()
            slope = np.log(latest / earlier) / np.log(last / before)
            fitted.append(runs[runs["ranks"] <= last].assign(series=case))
            for ranks, seconds in means.iloc[-count:].items():
                two_point = latest * (ranks / last) ** slope
                held.append((case, source, series, kind, count, ranks, seconds, two_point))
    columns = ["case", "source", "series", "kind", "held_out", "ranks", "measured", "two_point"]
    extrap = pd.read_csv(data / "extrap_predictions.csv").drop(columns="measured")
    table = pd.DataFrame(held, columns=columns).merge(extrap, how="left", validate="1:1")
    runs = pd.concat(fitted).assign(nodes=None, origin="measured")
    return points_to_fit(runs), table


def predict(points, held, tuning):
    """Rows of seconds, low and high."""
    models = fit_models(points, tuning)
    return np.array([models[row.case].predict(row.ranks) for row in held.itertuples()])


def errors(predicted, held):
    return 100 * np.abs(predicted / held["measured"].to_numpy() - 1)


def inside(predictions, held):
    return held["measured"].between(predictions[:, 1], predictions[:, 2]).to_numpy()


def interval_score(predictions, held):
    """Winkler's score in log time: the width, plus 20 times any miss. Lower is better."""
    low, high, measured = np.log([*predictions[:, 1:].T, held["measured"]])
    return np.mean(high - low + 20 * (np.maximum(low - measured, measured - high)).clip(min=0))


def leaving_sources_out(points, held, weights):
    """Each source as predicted with the constants that serve the other sources best.

    `weights` are those of the held-out points in that choice.
    """
    grid = [
        TUNING._replace(curvature=curvature, growth=growth, misfit_penalty=misfit_penalty)
        for curvature, growth, misfit_penalty in product(BENDS, GROWTHS, CAUTIONS)
    ]
    capped = np.array([errors(predict(points, held, t)[:, 0], held).clip(max=100) for t in grid])
    predictions = np.empty((len(held), 3))
    for source in held["source"].unique():
        own = (held["source"] == source).to_numpy()
        best = grid[(capped @ (weights * ~own)).argmin()]
        tried = [predict(points, held, best._replace(width=width)) for width in WIDTHS]
        predictions[own] = min(tried, key=lambda p: abs(inside(p, held)[~own].mean() - 0.9))[own]
    return predictions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    points, held = cases(parser.parse_args().data)
    sizes = held.groupby("source")["ranks"].transform("size").to_numpy()
    ours = {
        "perfkit": predict(points, held, TUNING),
        "left out, sources alike": leaving_sources_out(points, held, 1 / sizes),
        "left out, points alike": leaving_sources_out(points, held, 1),
    }
    methods = {name: predictions[:, 0] for name, predictions in ours.items()}
    methods |= {"Extra-P's best": held["predicted"], "Two-point power law": held["two_point"]}
    table = pd.DataFrame({name: errors(np.asarray(p), held) for name, p in methods.items()})

    print(f"{len(held)} points. Error in per cent: median / mean capped at 100 / 90th percentile")
    groups = {"all": table, **dict(list(table.groupby(held["kind"])))}
    summary = {
        name: rows.agg(
            lambda e: f"{e.median():.1f} / {e.clip(upper=100).mean():.1f} / {e.quantile(0.9):.1f}"
        )
        for name, rows in groups.items()
    }
    print(pd.DataFrame(summary).to_string(), "\n\nCapped mean by source")
    print(table.clip(upper=100).groupby(held["source"]).mean().round(1).to_string(), "\n")

    # For scale: one fixed band around our predictions, set with hindsight to hold 90%.
    seconds = ours["perfkit"][:, :1]
    band = np.quantile(held["measured"] / seconds[:, 0], [0.05, 0.95])
    for name, p in {**ours, "fixed band, with hindsight": seconds * [1, *band]}.items():
        print(
            f"{name}: {inside(p, held).mean():.0%} inside, median high/low "
            f"{np.median(p[:, 2] / p[:, 1]):.2f}, interval score {interval_score(p, held):.2f}"
        )


if __name__ == "__main__":
    main()
