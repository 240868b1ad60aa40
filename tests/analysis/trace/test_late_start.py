import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit.analysis.trace.late_start import startup_waits

tenths = st.integers(0, 9).map(lambda n: n / 10)


@given(st.lists(st.tuples(tenths, tenths), min_size=2, max_size=5))
def test_the_slowest_rank_takes_as_long_as_with_no_startup(phase):
    """Ranks do some startup, then some work, then meet at a barrier."""
    startup, work = np.array(phase).T
    arrival = startup + work
    startups = np.array([(rank, end, end) for rank, end in enumerate(startup)])
    waiting = np.flatnonzero(arrival.max() - arrival > 1e-3)
    calls = np.array([(rank, arrival[rank], arrival.max()) for rank in waiting]).reshape(-1, 3)

    seconds = arrival.max() - startup
    seconds[waiting] -= startup_waits(np.zeros(len(work)), startups, calls)
    assert seconds.max() == pytest.approx(work.max(), abs=1e-3)


def test_startup_that_delayed_nobody_excuses_no_later_wait():
    """Rank 1 imports while rank 0 works. Later rank 0 waits for rank 1's real work."""
    startups = np.array([(1, 0.5, 0.5)])
    calls = np.array([(1, 0.5, 1.0), (0, 1.0, 1.5)])
    assert startup_waits(np.zeros(2), startups, calls).tolist() == [0, 0]


def test_a_recompilation_in_mid_run_is_excused_once():
    startups = np.array([(1, 5.4, 0.4)])
    calls = np.array([(0, 2.0, 2.1), (0, 5.0, 5.5), (0, 7.0, 7.1)])
    assert startup_waits(np.zeros(2), startups, calls) == pytest.approx([0, 0.4, 0])
