"""What sampling found: the costliest functions, and what the ranks were doing."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import pandas as pd

from perfkit.frames import rows
from perfkit.report.document import Content, Table, words
from perfkit.report.view import View
from perfkit.report.wording.points import ranged, scale_columns, titled
from perfkit.study import POINT, Study, as_run, largest_points, with_time_intervals

SHOWN_FUNCTIONS = 10
LEAST_SHARE = 0.001  # of its point's time, for a function to be in the JSON
ACTIVITIES = {
    "cpu": "On a core",
    "off_core": "Blocked",
    "python": "Interpreter",
    "native": "Native code",
    "io": "I/O",
    "openmp": "OpenMP wait",
    "other_threads": "Other threads",
}


def content(study: Study, view: View) -> Iterator[Content]:
    study = view.shown(study)
    points = study.points(baseline=view.baseline)
    functions = largest_points(points)[POINT].merge(_in_terms_of(points, study.functions))
    functions = functions.sort_values("self_seconds", ascending=False, kind="stable")
    functions = (
        functions.groupby("series").head(SHOWN_FUNCTIONS).sort_values("series", kind="stable")
    )
    wide = functions if view.charts else functions[["total_seconds"]]  # room for one interval
    columns = [
        *scale_columns(functions, study.unit),
        ranged("Self", functions, "self_seconds"),
        ranged("Total", wide, "total_seconds"),
        words("Function", functions["function"], "code"),
        words("In", map(_place, rows(functions)), "code"),
    ]
    caption = "From samples of all threads. A function's total includes those that it calls."
    title = titled("Costliest functions, in seconds per rank", functions)
    yield Table(title, columns, list(functions["series"]), caption)

    spent = points[POINT].merge(_in_terms_of(points, study.activities()))
    spent["native"] = spent["native"].where(spent["python"] > 0)  # which is all, without Python
    spent[[*ACTIVITIES]] = spent[[*ACTIVITIES]].where(spent[[*ACTIVITIES]] > 0)
    spent = with_time_intervals(spent, points, ACTIVITIES)
    columns = [ranged(heading, spent, name) for name, heading in ACTIVITIES.items()]
    yield Table(
        titled("What the main thread does, in seconds per rank", spent),
        [*scale_columns(spent, study.unit), *columns],
        list(spent["series"]),
        "The first two columns divide its sampled time. Waiting in MPI mostly keeps a core busy.",
    )


def data(study: Study, view: View) -> dict[str, Any]:
    points = study.points(baseline=view.baseline)
    run_as = as_run(points)[["ranks", "threads"]].add_suffix("_run")
    places = points[[*POINT, "seconds"]].join(run_as)

    def records(table: pd.DataFrame) -> list[Any]:
        table = table.drop(columns=["ranks", "seconds"])
        return table.rename(columns=lambda name: name.removesuffix("_run")).to_dict("records")

    functions, spent = (
        places.merge(_in_terms_of(points, table)) for table in (study.functions, study.activities())
    )
    spent = with_time_intervals(spent, points, study.activities().columns.drop(POINT))
    notable = functions["total_seconds"] >= LEAST_SHARE * functions["seconds"]
    return {"profile": records(functions[notable]), "activities": records(spent)}


def _in_terms_of(points: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """An empty table's columns have no types to join on."""
    return table.astype(points.dtypes[POINT].to_dict())


def _place(function: Any) -> str:
    if pd.isna(function.file) or pd.isna(function.line):
        return str(function.library)
    file = function.library if function.library.endswith(".py") else PurePath(function.file).name
    return f"{file}:{function.line:.0f}"
