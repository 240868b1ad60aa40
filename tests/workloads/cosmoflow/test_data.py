import base64
import gzip
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit import PerfkitError
from perfkit.workloads.cosmoflow import synthetic, tfrecord
from perfkit.workloads.cosmoflow.dataset import Dataset, Prefetcher
from perfkit.workloads.cosmoflow.layout import Partition

# TensorFlow 2.17 wrote this: x = 0, 1000, ... 31000, y = [-1, -0.25, 0.5, 1], and an integer id.
TENSORFLOWS = base64.b64decode(
    "H4sIAAAAAAAAAytjgAA/5w+1XCVcnlyMFUIuXE5cDgwML5gvsO/gXsDfIVwgHiHtIK+hLKD+Q+uB3gmjDWYzrBrsMpwC3Cy8"
    "FPw4gj6E3og8ELsicUJqRWZCrkehQalEJRcPF1NmihCbFAsX0xomLkkuxkohESEhLgEGhob9QLwPaKk9kLb/2f1gCQBWzG8k"
    "hgAAAA=="
)
PLAIN = gzip.decompress(TENSORFLOWS)
COUNTS = 1000 * np.arange(32).reshape(2, 2, 2, 4)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("records") / "universe.tfrecord"


def read(path, content, size=2):
    path.write_bytes(content)
    return tfrecord.read(path, size)


@pytest.mark.parametrize("content", [TENSORFLOWS, PLAIN])
def test_reads_what_tensorflow_wrote(path, content):
    sample = read(path, content)
    np.testing.assert_array_equal(sample.counts, COUNTS)
    assert sample.targets.tolist() == [-1, -0.25, 0.5, 1]
    assert not sample.synthetic


@pytest.mark.parametrize("content", [TENSORFLOWS, PLAIN])
def test_every_truncation_names_the_file(path, content):
    for length in range(len(content)):
        with pytest.raises(PerfkitError, match=path.name):
            read(path, content[:length])


@pytest.mark.parametrize("content", [TENSORFLOWS, PLAIN])
def test_no_flipped_bit_changes_a_sample_unnoticed(path, content):
    for at in range(len(content)):
        damaged = bytearray(content)
        damaged[at] ^= 1 << at % 8
        with suppress(PerfkitError):
            sample = read(path, damaged)  # some of gzip's header means nothing
            np.testing.assert_array_equal(sample.counts, COUNTS)
            assert content is TENSORFLOWS


def test_other_content_is_explained(path):
    with pytest.raises(PerfkitError, match=r"2³ voxels.*size is 8"):
        read(path, TENSORFLOWS, size=8)
    with pytest.raises(PerfkitError, match="one sample"):
        read(path, PLAIN * 2)
    tfrecord.write(path, synthetic.sample(32, "train", 0))
    with pytest.raises(PerfkitError, match=r"32³ voxels.*size is 8"):
        tfrecord.read(path, 8)
    tfrecord.write(path, tfrecord.Sample(-COUNTS, np.zeros(4), False))
    with pytest.raises(PerfkitError, match="counts of 0 or more"):
        tfrecord.read(path, 2)


def test_each_target_shows_in_the_synthetic_fields():
    samples = [synthetic.sample(16, "train", index) for index in range(60)]
    statistics = []
    for counts, _, _ in samples:
        field = np.log1p(counts)
        spread = counts.std((0, 1, 2)) / counts.mean()
        roughness = np.diff(field[..., 0]).std() / field[..., 0].std()
        statistics.append([counts.mean(), spread[0], roughness, -spread[3] / spread[0]])
    targets = [sample.targets for sample in samples]
    assert np.diag(np.corrcoef(statistics, targets, rowvar=False), 4).min() > 0.8
    assert not np.array_equal(synthetic.sample(16, "validation", 0).targets, targets[0])


@given(st.integers(1, 5), st.integers(5, 30), st.integers(0, 2**32), st.integers(0, 20))
def test_epochs_are_shuffled_and_resume_anywhere(batch, samples, seed, step):
    data = Dataset(list(map(str, range(samples))), [], True, Partition(8, batch, 1), 0)
    batches = list(islice(data.training_batches(seed, 0), 70))
    for epoch in range(2):
        steps = batches[epoch * data.steps_per_epoch :][: data.steps_per_epoch]
        assert len(set(chain(*steps))) == samples // batch * batch
    assert batches[: data.steps_per_epoch] * 2 != batches[: 2 * data.steps_per_epoch] or samples < 9
    assert list(islice(data.training_batches(seed, step), 70 - step)) == batches[step:]


def test_ranks_read_their_blocks_with_a_border(tmp_path):
    samples = [synthetic.sample(8, "train", index) for index in range(3)]
    files = [str(tmp_path / f"{index}.tfrecord") for index in range(3)]
    for index, sample in enumerate(samples):
        tfrecord.write(tmp_path / f"{index}.tfrecord", sample)
    whole = np.pad([sample.counts for sample in samples], [(0, 0), *[(1, 1)] * 3, (0, 0)])
    layout = Partition(8, batch=3, ranks=16, split=(4, 2))

    batch = Prefetcher(Dataset(files, [], True, layout, rank=8 + 5), [files]).take()
    np.testing.assert_array_equal(batch.counts, whole[1:, 4:8, 4:10])
    np.testing.assert_array_equal(batch.targets, [sample.targets for sample in samples[1:]])

    with pytest.raises(PerfkitError, match=r"0\.tfrecord is a synthetic sample among real"):
        Prefetcher(Dataset(files, [], False, layout, rank=0), [files]).take()
