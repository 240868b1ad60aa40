import sys
from math import prod

import numpy as np
import pytest
from support import execute

from perfkit import PerfkitError
from perfkit.workloads.cosmoflow import CosmoFlow, schedule
from perfkit.workloads.cosmoflow.architecture import weight_shapes
from perfkit.workloads.cosmoflow.checkpoint import Checkpoint


def test_network_has_the_reference_number_of_parameters():
    assert sum(prod(shape) + shape[-1] for shape in weight_shapes(128)) == 8_907_556


def test_rate_warms_up_and_decays_from_its_peak():
    peak = schedule.peak_rate(512, synthetic=False)
    rates = [schedule.learning_rate(epoch, peak) for epoch in (0, 2, 4, 32, 33, 64, 65)]
    assert rates == pytest.approx([0.001, 0.0045, 0.008, 0.008, 0.002, 0.002, 0.001])


def test_dropout_keeps_the_mean_and_changes_every_step():
    first, second = (schedule.dropout_masks(0.25, 0, step, 99, slice(None))[0] for step in (0, 1))
    assert np.unique(first) == pytest.approx([0, 4 / 3])
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert (first != second).mean() == pytest.approx(3 / 8, abs=0.02)


def test_weak_batch_is_per_rank():
    assert CosmoFlow(batch=3, split_depth=2).layout(4, weak=True).samples(3) == slice(6, 12)


@pytest.mark.parametrize(
    ("parameters", "ranks", "message"),
    [
        ({"size": 48}, 1, "size is 48"),
        ({"dropout": 1.0}, 1, "dropout is 1.0"),
        ({"batch": 3}, 4, "Raise it to 4"),
        ({"split_depth": 2}, 3, "multiple of 2 ranks"),
        ({"split_height": 3}, 3, "divisors of 16"),
        ({"samples": 4}, 1, "does not fill one batch"),
        ({"data": "nowhere"}, 1, "nowhere/train has no .tfrecord"),
        ({"resume": "nothing.npz"}, 1, "no file .*nothing.npz"),
        ({"checkpoint": __file__}, 1, "would replace it"),
    ],
)
def test_bad_settings_are_refused_before_the_start(parameters, ranks, message):
    with pytest.raises(PerfkitError, match=message):
        CosmoFlow(**parameters).check(ranks, weak=False)


def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path):
    path, arrays = tmp_path / "saved", [np.zeros(1, np.float32)] * 12
    Checkpoint(5, 2**63 + 1, {"size": 8, "batch": 4}, arrays, arrays).save(path)
    assert Checkpoint.load(path, {"size": 8, "batch": 4}).seed == 2**63 + 1
    with pytest.raises(PerfkitError, match="batch=4, and this run has batch=2"):
        Checkpoint.load(path, {"size": 8, "batch": 2})
    for content in (path.read_bytes()[:-30], b"", b"text"):
        path.write_bytes(content)
        with pytest.raises(PerfkitError, match="saved is damaged"):
            Checkpoint.load(path, {"size": 8})


def test_planning_loads_nothing_heavy():
    code = "import sys, perfkit.workloads.cosmoflow; print(*sys.modules)"
    modules = execute(sys.executable, "-c", code).stdout.split()
    assert not {"jax", "numba", "mpi4py", "numpy"} & set(modules)
