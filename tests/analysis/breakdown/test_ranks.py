import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit.analysis.breakdown.ranks import group_size, message_matrix, outlying_ranks, step_spread
from perfkit.analysis.trace.timeline import innermost


@given(st.integers(3, 5000), st.data())
def test_one_slow_rank_survives_the_grouping(ranks, data):
    slow = data.draw(st.integers(0, ranks - 1))
    seconds = 1.0 + (np.arange(ranks) == slow)
    timings = pd.DataFrame({"rank": range(ranks), "region": "work", "seconds": seconds})
    cells = outlying_ranks(timings, ["work"], ranks, group_size(ranks, 64))
    assert len(cells) <= 64
    assert cells["rank"].max() < ranks
    worst = cells.loc[cells["excess"].idxmax()]
    assert (worst["rank"], worst["excess"]) == (slow, pytest.approx(1 - 1 / ranks))


@given(st.lists(st.tuples(*[st.integers(0, 99)] * 3), min_size=1), st.integers(1, 30))
def test_grouped_messages_match_a_plain_sum(sent, size):
    messages = pd.DataFrame(sent, columns=["source", "destination", "bytes"])
    expected = np.full([-(-100 // size)] * 2, np.nan)
    for source, destination, amount in sent:
        cell = source // size, destination // size
        expected[cell] = np.nan_to_num(expected[cell]) + amount
    np.testing.assert_array_equal(message_matrix(messages, 100, size), expected)


def test_one_slow_step_survives_the_grouping():
    steps = pd.DataFrame({"step": range(1000), "seconds": 1.0 + (np.arange(1000) == 777)})
    spread = step_spread(steps, 100)
    assert len(spread) == 100
    assert spread.loc[spread["max"] > 1, "step"].tolist() == [770]


def spans(rows):
    return pd.DataFrame(rows, columns=["start", "end", "depth", "category"]).assign(rank=0)


def test_a_timeline_shows_the_innermost_span_from_the_end_of_startup():
    trace = spans([(0, 1, 0, "startup"), (1, 9, 0, "solve"), (2, 3, 1, "io"), (10, 11, 0, "solve")])
    shown = innermost(trace, 100)[["start", "end", "category"]].to_numpy().tolist()
    assert shown == [[1, 2, "solve"], [2, 3, "io"], [3, 9, "solve"], [10, 11, "solve"]]


def test_a_sampled_timeline_keeps_each_share():
    starts = np.arange(10_000) + np.random.default_rng(0).uniform(0, 0.7, 10_000)
    trace = spans([(0, 10_000, 0, "solve"), *((s, s + 0.3, 1, "communication") for s in starts)])
    shown = innermost(trace, 997)
    assert len(shown) <= 997
    spent = (shown["end"] - shown["start"]).groupby(shown["category"]).sum()
    assert spent["communication"] == pytest.approx(3000, rel=0.15)
