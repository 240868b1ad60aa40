"""What the forward and backward kernels agree on.

Tiles are numbered as the pooled voxels are stored. For each tile and output channel, a byte of
`winners` holds the place 16 × depth + 4 × height + width of the largest output, plus NEGATIVE if
that output lay on the shallow side of the leaky ReLU.
"""

from perfkit.workloads.cosmoflow.kernels.simd import Floats, inline

POINTS = 64  # voxels in a tile
NEGATIVE = 64


@inline
def tile_corner(x: Floats, tile: int) -> int:
    """The offset in `x` of a tile's first voxel."""
    _, depth, height, width, channels = x.shape
    row, w = divmod(tile, width // 2 - 1)
    plane, h = divmod(row, height // 2 - 1)
    sample, d = divmod(plane, depth // 2 - 1)
    corner: int = (((sample * depth + 2 * d) * height + 2 * h) * width + 2 * w) * channels
    return corner
