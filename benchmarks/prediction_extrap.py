"""Extra-P's predictions for the cases of prediction.py. Run it with a Python that has Extra-P.

    python benchmarks/prediction_extrap.py DATA > extrap.csv

The settings are those that served it best on these series: the refining modeler, with times
multiplied by ranks in a strong series.
"""

import csv
import sys
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from extrap.entities.callpath import Callpath
from extrap.entities.coordinate import Coordinate
from extrap.entities.measurement import Measurement
from extrap.entities.metric import Metric
from extrap.modelers.single_parameter.refining import RefiningModeler


def main(data: Path) -> None:
    times = defaultdict(lambda: defaultdict(list))
    for path in sorted(data.glob("*series.csv")):
        for row in csv.DictReader(path.read_text().splitlines()):
            key = row["source"], row["series"], row["kind"]
            times[key][int(row["ranks"])].append(float(row["seconds"]))
    out = csv.writer(sys.stdout)
    out.writerow(["source", "series", "last", "ranks", "extrap"])
    for (source, series, kind), runs in times.items():
        counts, power = sorted(runs), int(kind == "strong")
        points = [
            Measurement(Coordinate(p), Callpath("all"), Metric("s"), np.array(runs[p]) * p**power)
            for p in counts
        ]
        for fitted in range(3, len(counts)):
            law = RefiningModeler().create_model(points[:fitted]).hypothesis.function
            for p in counts[fitted:]:
                seconds = np.ravel(law.evaluate(float(p)))[0] / p**power
                out.writerow([source, series, counts[fitted - 1], p, seconds])


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # it warns of fewer than five points
    main(Path(sys.argv[1]))
