"""Convolution, max-pooling and leaky ReLU in one pass, by Winograd's F(2×2×2, 3×3×3).

A tile is the 4³ input voxels behind one pooled voxel. Its eight outputs take 64 products for each
pair of channels, not 216, and are pooled while still in registers.
"""

import numpy as np
from numba.core.registry import cpu_target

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

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]
STRIP = 32 if "+avx512f" in _FEATURES else 16  # output channels at a time: two registers
ROWS = 6  # tiles at a time: twelve registers of sums
LINE = 16  # floats in a cache line; added to strides that would else share a cache set

# Row i of the input transform is voxel _FIRST[i] + _SIGN[i] × voxel _SECOND[i].
_FIRST = np.array([0, 1, 2, 1])
_SECOND = np.array([2, 2, 1, 3])
_SIGN = np.array([-1, 1, -1, -1], np.float32)


@inline
def _widen(source: Floats, at: int, step: int, target: Floats, to: int, stride: int) -> None:
    """Three weights along one axis become four."""
    a = load(source, at, STRIP)
    b = load(source, at + step, STRIP)
    c = load(source, at + 2 * step, STRIP)
    half = splat(0.5, STRIP)
    store(target, to, a)
    store(target, to + stride, (a + c + b) * half)
    store(target, to + 2 * stride, (a + c - b) * half)
    store(target, to + 3 * stride, c)


@kernel
def transform_weights(weights: Floats, first: int, filters: Floats, taps: Floats) -> None:
    """Fill `filters[strip, point, input, lane]` for the output channels from `first` on."""
    blocks, _, _, outputs, _, block = weights.shape
    stride = filters.shape[2] * STRIP
    plane = 4 * STRIP
    cube = 27 * block * STRIP  # `taps` holds the transposed weights, then one cube of work
    for strip in range(len(filters)):
        for b in range(blocks):
            for row in range(9):
                at = ((b * 9 + row) * outputs + first + strip * STRIP) * 3 * block
                for tap in range(3 * block):
                    for lane in range(STRIP):
                        to = np.uint64((row * 3 * block + tap) * STRIP + lane)
                        taps[to] = item(weights, at + lane * 3 * block + tap)
            for c in range(block):
                for row in range(9):
                    at = (row * 3 * block + c) * STRIP
                    to = cube + (row // 3 * 4 + row % 3) * plane
                    _widen(taps, at, block * STRIP, taps, to, STRIP)
                for line in range(12):
                    at = cube + line // 4 * 4 * plane + line % 4 * STRIP
                    _widen(taps, at, plane, taps, at, plane)
                for line in range(16):
                    to = (strip * POINTS + line) * stride + (b * block + c) * STRIP
                    _widen(taps, cube + line * STRIP, 4 * plane, filters, to, 16 * stride)


@inline
def _mix(
    x: Floats, at: int, rows: tuple[int, ...], signs: tuple[Vector, ...], lanes: int
) -> Vector:
    """The input transform along depth and height, from four rows of a tile."""
    near = fma(signs[1], load(x, at + rows[1], lanes), load(x, at + rows[0], lanes))
    far = fma(signs[1], load(x, at + rows[3], lanes), load(x, at + rows[2], lanes))
    return fma(signs[0], far, near)


@inline
def _transform_tile(x: Floats, corner: int, inputs: Floats, to: int, lanes: int) -> None:
    _, _, height, width, channels = x.shape
    row, stride = width * channels, inputs.shape[1]
    for i in range(4):
        near, far = corner + _FIRST[i] * height * row, corner + _SECOND[i] * height * row
        for j in range(4):
            up, down = _FIRST[j] * row, _SECOND[j] * row
            rows = near + up, near + down, far + up, far + down
            signs = splat(_SIGN[i], lanes), splat(_SIGN[j], lanes)
            for c in range(0, channels, lanes):
                v0 = _mix(x, c, rows, signs, lanes)
                v1 = _mix(x, c + channels, rows, signs, lanes)
                v2 = _mix(x, c + 2 * channels, rows, signs, lanes)
                v3 = _mix(x, c + 3 * channels, rows, signs, lanes)
                at = to + (16 * i + 4 * j) * stride + c
                store(inputs, at, v0 - v2)
                store(inputs, at + stride, v1 + v2)
                store(inputs, at + 2 * stride, v2 - v1)
                store(inputs, at + 3 * stride, v1 - v3)


@inline
def _multiply(
    inputs: Floats, at: int, channels: int, filters: Floats, of: int, sums: Floats, to: int
) -> None:
    """ROWS tiles times one strip of filters, at one point."""
    s0 = s1 = s2 = s3 = s4 = s5 = splat(0, STRIP)
    for c in range(channels):
        f = load(filters, of + c * STRIP, STRIP)
        s0 = fma(splat(item(inputs, at + c), STRIP), f, s0)
        s1 = fma(splat(item(inputs, at + c + channels), STRIP), f, s1)
        s2 = fma(splat(item(inputs, at + c + 2 * channels), STRIP), f, s2)
        s3 = fma(splat(item(inputs, at + c + 3 * channels), STRIP), f, s3)
        s4 = fma(splat(item(inputs, at + c + 4 * channels), STRIP), f, s4)
        s5 = fma(splat(item(inputs, at + c + 5 * channels), STRIP), f, s5)
    stride = (POINTS + 1) * STRIP
    store(sums, to, s0)
    store(sums, to + stride, s1)
    store(sums, to + 2 * stride, s2)
    store(sums, to + 3 * stride, s3)
    store(sums, to + 4 * stride, s4)
    store(sums, to + 5 * stride, s5)


@inline
def _narrow(a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[Vector, Vector]:
    """Four sums along one axis become two outputs."""
    return a + (b + c), (b - c) - d


@inline
def _narrow_row(sums: Floats, at: int) -> tuple[Vector, Vector]:
    a, b = load(sums, at, STRIP), load(sums, at + STRIP, STRIP)
    return _narrow(a, b, load(sums, at + 2 * STRIP, STRIP), load(sums, at + 3 * STRIP, STRIP))


@inline
def _pool(sums: Floats, at: int) -> tuple[Vector, Vector]:
    """The largest of a tile's eight outputs, and its place in the tile."""
    for plane in range(at, at + POINTS * STRIP, 16 * STRIP):
        a, b = _narrow_row(sums, plane), _narrow_row(sums, plane + 4 * STRIP)
        c, d = _narrow_row(sums, plane + 8 * STRIP), _narrow_row(sums, plane + 12 * STRIP)
        left, right = _narrow(a[0], b[0], c[0], d[0]), _narrow(a[1], b[1], c[1], d[1])
        store(sums, plane, left[0])
        store(sums, plane + STRIP, right[0])
        store(sums, plane + 2 * STRIP, left[1])
        store(sums, plane + 3 * STRIP, right[1])
    best, place = splat(-np.inf, STRIP), splat(0, STRIP)
    for k in range(4):
        line = at + k * STRIP
        near, far = _narrow(
            load(sums, line, STRIP),
            load(sums, line + 16 * STRIP, STRIP),
            load(sums, line + 32 * STRIP, STRIP),
            load(sums, line + 48 * STRIP, STRIP),
        )
        here = k // 2 * 4 + k % 2
        larger = if_greater(far, near, far, near)
        its_place = if_greater(far, near, splat(here + 16, STRIP), splat(here, STRIP))
        place = if_greater(best, larger, place, its_place)
        best = if_greater(best, larger, best, larger)  # in this order, NaN comes through
    return best, place


@kernel
def convolve(
    x: Floats,
    filters: Floats,
    bias: Floats,
    first: int,
    start: int,
    stop: int,
    y: Floats,
    winners: Bytes,
    inputs: Floats,
    sums: Floats,
) -> None:
    """Compute tiles `start` to `stop`, in the channels that `filters` holds from `first` on."""
    channels, outputs = x.shape[4], y.shape[4]
    zero = splat(0, STRIP)
    for chunk in range(start, stop, len(sums)):
        tiles = min(len(sums), stop - chunk)
        for t in range(tiles):
            corner = tile_corner(x, chunk + t)
            if channels == CHANNELS:
                _transform_tile(x, corner, inputs, t * CHANNELS, CHANNELS)
            else:
                _transform_tile(x, corner, inputs, t * channels, BLOCK)
        for strip in range(len(filters)):
            for point in range(POINTS):
                of = (strip * POINTS + point) * filters.shape[2] * STRIP
                for t in range(0, tiles, ROWS):
                    at = point * inputs.shape[1] + t * channels
                    to = (t * (POINTS + 1) + point) * STRIP
                    if channels == CHANNELS:  # a constant unrolls the loop
                        _multiply(inputs, at, CHANNELS, filters, of, sums, to)
                    else:
                        _multiply(inputs, at, channels, filters, of, sums, to)
            channel = first + strip * STRIP
            for t in range(tiles):
                best, place = _pool(sums, t * (POINTS + 1) * STRIP)
                best = best + load(bias, channel, STRIP)
                to = (chunk + t) * outputs + channel
                store(y, to, if_greater(best, zero, best, best * splat(SLOPE, STRIP)))
                store(winners, to, if_greater(best, zero, place, place + splat(NEGATIVE, STRIP)))
