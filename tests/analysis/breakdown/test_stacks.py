"""The arrays of frames, against the same worked out one stack at a time."""

from collections import Counter

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfkit.analysis.breakdown.functions import own_times, stack_points, with_frames

OWN = [("main", "solver"), ("step", "solver"), ("step", "libmesh.so")]
STRIPPED = [("(in libone.so)", "libone.so"), ("(in libtwo.so)", "libtwo.so")]
BASIC = [("memcpy", "libc.so.6"), ("MPI_Wait", "MPI")]
stack = st.tuples(
    st.lists(st.sampled_from(OWN + STRIPPED + BASIC), min_size=1, max_size=5),
    st.sampled_from(["native", "communication"]),
    st.integers(1, 2),
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(stack, max_size=8))
def test_frames_chains_and_own_times(drawn):
    table = pd.DataFrame(
        [([f for f, _ in own], [lib for _, lib in own], *rest, 0.5, 1) for own, *rest in drawn],
        columns=["functions", "libraries", "activity", "run", "seconds", "samples"],
    )
    chains = [
        tuple([f for f in own if f in OWN] or [f for f in own if f in STRIPPED][:1])
        for own, *_ in drawn
    ]
    found = with_frames(table)
    assert list(found["frames"]) == [tuple(own) for own, *_ in drawn]
    assert list(found["chain"]) == chains

    expected = Counter()
    for chain, (_, activity, run) in zip(chains, drawn, strict=True):
        if chain and activity == "native":
            expected[run, chain[-1][0]] += 0.5
    seconds = own_times(table).set_index(["run", "function"])["seconds"]
    assert seconds.to_dict() == pytest.approx(dict(expected))


def test_a_stack_that_two_repeats_share_is_one_row_with_their_mean():
    runs = pd.DataFrame({"run": [1, 2], "series": "s", "ranks": 4, "origin": "measured"})
    seen = [(1, ["main", "step"], 2.0), (2, ["main", "step"], 4.0), (2, ["main"], 1.0)]
    table = pd.DataFrame(seen, columns=["run", "functions", "seconds"])
    table = table.assign(
        libraries=[["solver"] * len(own) for own in table["functions"]],
        samples=table["seconds"] * 4 / 0.004,
        **dict.fromkeys(["cpu_seconds", "slowest_seconds", "last_seen"], table["seconds"]),
        **{"region": "", "category": None, "concurrent": True, "activity": "native"},
    )
    found = stack_points(runs.assign(processes=4), table)
    assert list(found["frames"]) == [tuple(OWN[:2]), tuple(OWN[:1])]
    assert list(found["seconds"]) == [3, 0.5]
    # A Poisson count of 6,000 samples, each a 4 ms share of the mean over 4 ranks and 2 runs.
    assert found["variance"][0] == pytest.approx(6000 * (0.004 / 8) ** 2)
