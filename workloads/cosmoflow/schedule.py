"""The reference's learning rate and dropout, as functions of how far training has come."""

import numpy as np
from numpy.typing import NDArray

from perfkit.workloads.cosmoflow.architecture import DENSE

FIRST_RATE = 0.001
WARMUP_EPOCHS = 4
DECAY = {32: 0.25, 64: 0.125}  # after these epochs, the rate is this fraction of its peak


def peak_rate(batch: int, synthetic: bool) -> float:
    """The reference's rate suits half a million samples; a thousand need a higher one."""
    return min(batch, 32) / 800 if synthetic else FIRST_RATE * batch / 64


def learning_rate(epoch: int, peak: float) -> float:
    """Epochs count from zero."""
    if epoch < WARMUP_EPOCHS:
        return FIRST_RATE + (peak - FIRST_RATE) * epoch / WARMUP_EPOCHS
    return peak * min([1, *(factor for after, factor in DECAY.items() if epoch > after)])


def dropout_masks(
    dropout: float, seed: int, step: int, batch: int, samples: slice
) -> list[NDArray[np.float32]]:
    """Factors on the dense layers' outputs. A sample's do not depend on which rank holds it."""
    random = np.random.default_rng([seed, 2, step])
    kept = [random.random((batch, width), np.float32)[samples] >= dropout for width in DENSE]
    return [mask.astype(np.float32) / (1 - dropout) for mask in kept]
