"""The gradients of a layer, from the one output in eight that max-pooling let through."""

import numpy as np

from perfkit.workloads.cosmoflow.architecture import BLOCK, CHANNELS, SLOPE
from perfkit.workloads.cosmoflow.kernels.simd import (
    Bytes,
    Floats,
    Vector,
    fma,
    if_greater,
    inline,
    item,
    kernel,
    load,
    splat,
    store,
)
from perfkit.workloads.cosmoflow.kernels.tiles import NEGATIVE, POINTS, tile_corner

CHUNK = 8  # tiles at a time: the rows in use of their voxels and gradients fit the first cache
VOXEL = CHUNK * BLOCK  # floats from one voxel of a copied tile to the next
GRADIENTS = (POINTS + 1) * VOXEL  # where the voxels' gradients start, after the voxels
ROW = 3 * CHANNELS


@inline
def _activation_gradient(
    winners: Bytes, dy: Floats, tile: int, slopes: Floats, to: int, db: Floats
) -> None:
    """Take one tile's gradient back through the leaky ReLU, and add it to the bias's."""
    for o in range(0, len(db), BLOCK):
        at = tile * len(db) + o
        g = load(dy, at, BLOCK)
        g = if_greater(splat(NEGATIVE, BLOCK), load(winners, at, BLOCK), g, g * splat(SLOPE, BLOCK))
        store(slopes, to + o, g)
        store(db, o, load(db, o, BLOCK) + g)


@inline
def _voxel_offset(x: Floats, place: int) -> int:
    _, _, height, width, channels = x.shape
    d, h, w = place >> 4 & 3, place >> 2 & 3, place & 3
    offset: int = ((d * height + h) * width + w) * channels
    return offset


@kernel
def hidden_gradients(
    x: Floats,
    weights: Floats,
    winners: Bytes,
    dy: Floats,
    block: int,
    start: int,
    stop: int,
    dx: Floats,
    dw: Floats,
    db: Floats,
    copies: Floats,
) -> None:
    """Add the gradients of tiles `start` to `stop`, for one block of input channels.

    `weights` and `dw` are that block's. Both gradients come from one loop, since the weights'
    is bound by loads and the input's by stores.
    """
    outputs = dy.shape[4]
    slopes = np.empty((CHUNK, outputs + BLOCK), np.float32)
    places = np.empty((outputs, CHUNK), np.int32)
    for chunk in range(start, stop, CHUNK):
        tiles = min(CHUNK, stop - chunk)
        for t in range(tiles):
            corner = tile_corner(x, chunk + t) + block * BLOCK
            for place in range(POINTS):
                to = place * VOXEL + t * BLOCK
                store(copies, to, load(x, corner + _voxel_offset(x, place), BLOCK))
                store(copies, to + GRADIENTS, splat(0, BLOCK))
            _activation_gradient(winners, dy, chunk + t, slopes, t * (outputs + BLOCK), db)
            for o in range(outputs):
                winner = item(winners, (chunk + t) * outputs + o)
                places[o, t] = (winner & NEGATIVE - 1) * VOXEL + t * BLOCK
        for row in range(9):
            shift = (row // 3 * 16 + row % 3 * 4) * VOXEL
            for o in range(outputs):
                of = (row * outputs + o) * 3 * BLOCK
                w0, d0 = load(weights, of, BLOCK), load(dw, of, BLOCK)
                w1, d1 = load(weights, of + BLOCK, BLOCK), load(dw, of + BLOCK, BLOCK)
                w2, d2 = load(weights, of + 2 * BLOCK, BLOCK), load(dw, of + 2 * BLOCK, BLOCK)
                for t in range(tiles):
                    g = splat(item(slopes, t * (outputs + BLOCK) + o), BLOCK)
                    at = shift + item(places, o * CHUNK + t)
                    d0 = fma(g, load(copies, at, BLOCK), d0)
                    d1 = fma(g, load(copies, at + VOXEL, BLOCK), d1)
                    d2 = fma(g, load(copies, at + 2 * VOXEL, BLOCK), d2)
                    at += GRADIENTS
                    store(copies, at, fma(g, w0, load(copies, at, BLOCK)))
                    store(copies, at + VOXEL, fma(g, w1, load(copies, at + VOXEL, BLOCK)))
                    store(copies, at + 2 * VOXEL, fma(g, w2, load(copies, at + 2 * VOXEL, BLOCK)))
                store(dw, of, d0)
                store(dw, of + BLOCK, d1)
                store(dw, of + 2 * BLOCK, d2)
        for t in range(tiles):
            corner = tile_corner(x, chunk + t) + block * BLOCK
            for place in range(POINTS):
                to = corner + _voxel_offset(x, place)
                added = load(copies, GRADIENTS + place * VOXEL + t * BLOCK, BLOCK)
                store(dx, to, load(dx, to, BLOCK) + added)


@inline
def _add_row(sums: tuple[Vector, Vector], g: float, x: Floats, at: int) -> tuple[Vector, Vector]:
    """Add g times three voxels of four channels. LLVM has no good code for twelve lanes."""
    head = fma(splat(g, 8), load(x, at, 8), sums[0])
    return head, fma(splat(g, 4), load(x, at + 8, 4), sums[1])


@kernel
def first_gradients(
    x: Floats, winners: Bytes, dy: Floats, start: int, stop: int, dw: Floats, db: Floats
) -> None:
    """Add the first layer's gradients for rows of tiles `start` to `stop`. Data needs none."""
    _, _, height, width, _ = x.shape
    _, _, _, tiles, outputs = dy.shape
    line = width * CHANNELS
    slopes = np.empty((tiles, outputs), np.float32)
    offsets = np.empty(2 * NEGATIVE, np.intp)
    for winner in range(2 * NEGATIVE):
        offsets[winner] = _voxel_offset(x, winner)
    for row in range(start, stop):
        corner = tile_corner(x, row * tiles)
        for t in range(tiles):
            _activation_gradient(winners, dy, row * tiles + t, slopes, t * outputs, db)
        for plane in range(3):
            shift = corner + plane * height * line
            for o in range(outputs):
                d0 = d1 = d2 = splat(0, 8), splat(0, 4)
                for t in range(tiles):
                    g = item(slopes, t * outputs + o)
                    winner = item(winners, (row * tiles + t) * outputs + o)
                    at = shift + 2 * t * CHANNELS + item(offsets, winner)
                    d0 = _add_row(d0, g, x, at)
                    d1 = _add_row(d1, g, x, at + line)
                    d2 = _add_row(d2, g, x, at + 2 * line)
                of = (3 * plane * outputs + o) * ROW
                for sums in (d0, d1, d2):
                    head, tail = _add_row(sums, 1.0, dw, of)
                    store(dw, of, head)
                    store(dw, of + 8, tail)
                    of += outputs * ROW
