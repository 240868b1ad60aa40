"""How often `perfkit compare` reports a regression, with 3% noise, three points and three repeats.

python benchmarks/prediction_compare.py
"""

import numpy as np

from perfkit.analysis.scaling.compare import compare
from perfkit.store.schema import Run
from perfkit.store.source import Source

RANKS = np.repeat([1, 2, 4], 3)
CASES = {
    "no change": (1, 600),
    "20% slower at every point": (1.2, 200),
    "20% slower at one point": (np.where(RANKS == 4, 1.2, 1), 200),
}


def study(random, slowdown) -> Source:
    seconds = (2 + 40 / RANKS) * slowdown * random.lognormal(0, 0.03, len(RANKS))
    runs = [Run(n, "strong", int(RANKS[n]), seconds=seconds[n]) for n in range(len(RANKS))]
    return Source("simulated", runs)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    for name, (slowdown, trials) in CASES.items():
        pairs = ((study(random, 1), study(random, slowdown)) for _ in range(trials))
        print(f"{name}: {sum(compare(*pair).regressed for pair in pairs)} of {trials}", flush=True)
