from itertools import islice
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import mpi_python

from perfkit import mllog
from perfkit.workloads.cosmoflow import schedule, synthetic
from perfkit.workloads.cosmoflow.checkpoint import Checkpoint
from perfkit.workloads.cosmoflow.dataset import Dataset
from perfkit.workloads.cosmoflow.layout import Partition

SEED = 7
INITIAL = Checkpoint.initial(SEED, {"size": 8}).weights


@pytest.fixture(scope="module")
def runs(tmp_path_factory, cache):
    folder = tmp_path_factory.mktemp("layouts")
    script = Path(__file__).with_name("layouts.py")
    mpi_python(4, script, folder, env=cache | {"NUMBA_NUM_THREADS": "1"})
    return folder


def estimate(weights, counts, masks):
    """The network once more, without stages, borders or kernels."""
    x = jnp.log(counts + 1.0)
    for w, b in zip(weights[:6:2], weights[1:6:2], strict=True):
        axes = ("NDHWC", "DHWIO", "NDHWC")
        x = jax.lax.conv_general_dilated(x, w, (1, 1, 1), "SAME", dimension_numbers=axes) + b
        half = x.shape[1] // 2
        x = jnp.where(x > 0, x, 0.3 * x).reshape(len(x), *(half, 2) * 3, -1).max((2, 4, 6))
    x = x.reshape(len(x), -1)
    for w, b, mask in zip(weights[6:10:2], weights[7:10:2], masks, strict=True):
        x = jax.nn.leaky_relu(x @ w + b, 0.3) * mask
    return 1.2 * jnp.tanh(x @ weights[10] + weights[11])


def stacked(part, indices):
    samples = [synthetic.sample(8, part, int(index)) for index in indices]
    return np.float32([s.counts for s in samples]), np.float32([s.targets for s in samples])


@pytest.fixture(scope="module")
def expected():
    """The weights and validation error after two epochs of two steps."""
    gradient = jax.jit(jax.grad(lambda w, x, y, masks: ((estimate(w, x, masks) - y) ** 2).mean()))
    weights = list(INITIAL)
    velocities = [0] * len(weights)
    order = Dataset(range(11), [], True, Partition(8, 5, 1), 0).training_batches(SEED, 0)
    for step, indices in enumerate(islice(order, 4)):
        masks = schedule.dropout_masks(0.5, SEED, step, 5, slice(None))
        rate = 0.001 + step // 2 * (0.05 - 0.001) / 4
        for i, slope in enumerate(gradient(weights, *stacked("train", indices), masks)):
            velocities[i] = 0.9 * velocities[i] - rate * np.asarray(slope)
            weights[i] = weights[i] + velocities[i]
    counts, targets = stacked("validation", range(2))
    return weights, float(abs(jax.jit(estimate)(weights, counts, [1, 1]) - targets).mean())


@pytest.mark.parametrize(
    "name", ["alone", "data", "depth", "depth and height", "both", "resumed", "plain layer"]
)
def test_every_layout_trains_as_plain_jax_does_on_one_rank(runs, expected, name):
    weights, error = expected
    found = Checkpoint.load(runs / name / "checkpoint.npz", {"size": 8})
    assert found.step == 4
    for start, end, mine in zip(INITIAL, weights, found.weights, strict=True):
        assert np.linalg.norm(mine - end) < 1e-3 * np.linalg.norm(end - start)
    *_, last = mllog.events(runs / name / "result_1.txt", ["eval_error"])
    assert last.value == pytest.approx(error, rel=1e-5)
    assert last.metadata["epoch_num"] == 2


def test_bfloat16_stays_close_to_float32(runs, expected):
    *_, last = mllog.events(runs / "bfloat16" / "result_1.txt", ["eval_error"])
    assert 1e-6 < abs(last.value / expected[1] - 1) < 0.02


def test_log_admits_to_resuming_and_to_missing_the_target(runs):
    log = {event.key: event for event in mllog.events(runs / "resumed" / "result_1.txt")}
    assert log["submission_benchmark"].value == "cosmoflow_synthetic_resumed"
    assert log["run_stop"].metadata["status"] == "aborted"
