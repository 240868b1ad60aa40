"""How often `perfkit compare` gives each result, on simulated studies of three points.

python benchmarks/prediction_compare.py

Time, wall time and memory each have noise of their own: 3%, unless a case says otherwise.
"""

from collections import Counter

import numpy as np

import perfkit
from perfkit.store.schema import Run
from perfkit.store.source import Source

CASES = {
    "no change": {},
    "no change, 10% noise": {"noise": 0.1},
    "no change, 1%, 3% and 15% noise": {"noise": [0.01, 0.03, 0.15]},
    "no change, a tenth of the runs twice as slow": {"outliers": 0.1},
    "no change, one run of each point, 5% noise": {"repeat": 1, "noise": 0.05},
    "20% slower at one point": {"slowdown": [1, 1, 1.2]},
    "8% slower at every point": {"slowdown": 1.08},
    "20% slower at every point, one run of each": {"slowdown": 1.2, "repeat": 1},
    "50% slower, a tenth of the runs twice as slow": {"slowdown": 1.5, "outliers": 0.1},
}


def study(random, slowdown=1, noise=0.03, repeat=3, outliers=0) -> perfkit.Study:
    ranks, runs = np.array([1, 2, 4]), []
    for _ in range(repeat):
        seconds, wall, memory = random.lognormal(0, noise, (3, 3))
        ideal = (2 + 40 / ranks) * slowdown * (1 + (random.random(3) < outliers))
        for p, s, w, m in zip(ranks, ideal * seconds, ideal * wall, 1e9 * memory, strict=True):
            runs.append(Run(len(runs), "strong", p, seconds=s, wall_seconds=w, memory_bytes=m))
    return perfkit.Study(Source("simulated", runs))


if __name__ == "__main__":
    random = np.random.default_rng(0)
    for name, case in CASES.items():
        trials = 100 if "slowdown" in case else 500
        pairs = (
            (study(random, **case), study(random, **case | {"slowdown": 1})) for _ in range(trials)
        )
        results = Counter(after.compare(before).result for after, before in pairs)
        print(f"{name}: {dict(sorted(results.items()))}", flush=True)
