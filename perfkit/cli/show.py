import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from perfkit.cli._garbage import pause_collection
from perfkit.cli._output import print_json, print_paragraph, printable, records
from perfkit.cli._source import reading_options
from perfkit.errors import PerfkitError

if TYPE_CHECKING:
    from perfkit.study import Study


@click.command()
@click.argument("source", type=click.Path(path_type=Path))
@click.option("--region", metavar="PATH", help="Show how this region scales, not the whole run.")
@click.option("--baseline", type=int, metavar="RANKS", help="The point that speedup is against.")
@click.option("--json", "form", flag_value="json", help="Print JSON.")
@click.option("--csv", "form", flag_value="csv", help="Print the scaling table as CSV.")
@click.option("--markdown", "form", flag_value="markdown", help="Print it as Markdown.")
@click.option("--latex", "form", flag_value="latex", help="Print it as LaTeX.")
@click.option("--extrap", "form", flag_value="extrap", help="Print the runs as Extra-P input.")
@reading_options
def command(
    source: Path, region: str | None, baseline: int | None, form: str | None, **reading: Any
) -> None:
    """Print the scaling table, the breakdown and the verdict.

    SOURCE is a study folder, or a file of timings.
    """
    pause_collection()
    from perfkit.cli._summary import print_summary, print_warnings
    from perfkit.study import load

    study = load(source, **reading)
    if not (study.runs["status"] == "ok").any():
        causes = study.runs["cause"].dropna()
        last = f" The last one failed: {printable(causes.iloc[-1])}" if len(causes) else ""
        raise PerfkitError(f"{source} has no finished run to show. Run its sweep again.{last}")
    if form == "json":
        print_json(_as_json(study, baseline, region))
    elif form:
        click.echo(_exported(study, form, baseline, region), nl=False)
        for note in study.source.notes:
            print_paragraph(note, err=True)
        print_warnings(study)
    else:
        print_summary(study, baseline=baseline, region=region)


def _exported(study: "Study", form: str, baseline: int | None, region: str | None) -> str:
    import pandas as pd

    from perfkit.analysis.scaling.tables import in_own_units, spelt_points
    from perfkit.store import export

    if form == "extrap":
        return export.to_extrap(study.source)
    points, unit = study.scaling(baseline=baseline, region=region), study.source.unit
    if form == "csv":
        return export.to_csv(in_own_units(points, unit))
    writer = export.to_latex if form == "latex" else export.to_markdown
    return writer(pd.DataFrame(spelt_points(points, unit)))


def _as_json(study: "Study", baseline: int | None, region: str | None) -> dict[str, Any]:
    from perfkit.analysis.breakdown.efficiency import METRICS
    from perfkit.analysis.scaling.doubts import doubts
    from perfkit.analysis.scaling.points import POINT
    from perfkit.analysis.scaling.tables import cost_column
    from perfkit.analysis.throughput.instances import trials
    from perfkit.cli._instances import as_json
    from perfkit.store.schema import CATEGORIES

    table = study.scaling(baseline=baseline, region=region)
    if region is None:
        metrics = study.efficiencies(baseline=baseline)[[*POINT, *METRICS]]
        table = table.merge(metrics, on=POINT, how="left")
    points = records(table.rename(columns={"core_hours": cost_column(study.source.unit)}))
    parameters = {text: json.loads(text) for text in table["parameters"].unique()}
    for point in points:
        point["parameters"] = parameters[point["parameters"]]
        point["breakdown"] = {category: point.pop(category) for category in CATEGORIES}
    failed = study.runs[study.runs["status"] == "failed"]
    return {
        "unit": study.source.unit,
        "points": points,
        "diagnoses": [
            vars(found)
            | {name: list(map(vars, getattr(found, name))) for name in ("losses", "functions")}
            for found in ([] if region else study.diagnose(baseline=baseline))
        ],
        "throughput": [as_json(trial) for trial in trials(study.source)],
        "failed": records(failed[["run", "series", "ranks", "cause"]]),
        "warnings": doubts(study.runs, study.source.unit),
        "notes": list(study.source.notes),
    }
