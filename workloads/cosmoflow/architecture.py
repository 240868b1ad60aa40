"""The shapes of the CosmoFlow network."""

from itertools import pairwise

CHANNELS = 4  # of a sample: one for each redshift
TARGETS = 4  # cosmological parameters
FILTERS = (32, 64, 128, 256, 512)
DENSE = (128, 64)
SLOPE = 0.3  # of the leaky ReLU
BLOCK = 16  # input channels that lie together in a convolution's weights


def convolutions(size: int) -> int:
    """Five, or as many as there are halvings of a sample below 32³."""
    return min(len(FILTERS), size.bit_length() - 1)


def weight_shapes(size: int) -> list[tuple[int, ...]]:
    """Each layer's weights as Keras lays them out. A layer also has a bias for each output."""
    channels = (CHANNELS, *FILTERS[: convolutions(size)])
    widths = ((size >> convolutions(size)) ** 3 * channels[-1], *DENSE, TARGETS)
    return [*((3, 3, 3, *pair) for pair in pairwise(channels)), *pairwise(widths)]
