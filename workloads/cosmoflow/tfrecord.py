"""A sample as MLPerf stores it: one `tf.train.Example` in a TFRecord file, usually gzipped.

Its `x` is size³ × 4 counts as int16, and its `y` four floats.
"""

import os
import struct
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import google_crc32c
import numpy as np
from isal import igzip, isal_zlib
from numpy.typing import NDArray

from perfkit import PerfkitError
from perfkit.workloads.cosmoflow.architecture import CHANNELS, TARGETS

_BYTES, _FLOATS = 1, 2  # the fields of a Feature


class Sample(NamedTuple):
    counts: NDArray[np.int16]
    """Particles, by `[depth, height, width, redshift]`."""
    targets: NDArray[np.float32]
    synthetic: bool
    """Stored as a third feature, which TensorFlow's readers pass over, so copies keep the label."""


def write(path: Path, sample: Sample) -> None:
    """The file appears whole or not at all."""
    features = [
        (b"x", _BYTES, sample.counts.astype("<i2").tobytes()),
        (b"y", _FLOATS, sample.targets.astype("<f4").tobytes()),
        *[(b"synthetic", _BYTES, b"perfkit")] * sample.synthetic,
    ]
    entries = (_field(1, key) + _field(2, _field(kind, _field(1, v))) for key, kind, v in features)
    example = _field(1, b"".join(_field(1, entry) for entry in entries))
    length = struct.pack("<Q", len(example))
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    partial.write_bytes(igzip.compress(length + _checksum(length) + example + _checksum(example)))
    os.replace(partial, path)


def read(path: Path, size: int) -> Sample:
    """The sample of `size`³ voxels in a file."""
    try:
        features = _features(_record(path, size))
        counts, targets = np.frombuffer(features[b"x"], "<i2"), np.frombuffer(features[b"y"], "<f4")
    except (OSError, EOFError, isal_zlib.error, struct.error, ValueError, IndexError) as error:
        raise PerfkitError(f"Cannot read {path}: {error}. Restore or remove the file.") from None
    except KeyError:
        raise PerfkitError(f"{path} lacks CosmoFlow's features x and y. Remove it.") from None
    if len(counts) != size**3 * CHANNELS:
        raise _other_size(path, counts.nbytes, size)
    if len(targets) != TARGETS or not np.isfinite(targets).all() or counts.min() < 0:
        raise PerfkitError(
            f"{path} should hold counts of 0 or more and {TARGETS} finite targets, and does not. "
            "Restore or remove the file."
        )
    return Sample(counts.reshape(size, size, size, CHANNELS), targets, b"synthetic" in features)


def _other_size(path: Path, length: int, size: int) -> PerfkitError:
    found = round((length / 2 / CHANNELS) ** (1 / 3))
    return PerfkitError(
        f"{path} holds {length:,} bytes, as for {found}³ voxels of {CHANNELS} int16 channels, "
        f"but size is {size}. Set size to that of the data."
    )


def _record(path: Path, size: int) -> bytes:
    with path.open("rb") as stored:
        file = igzip.open(stored) if stored.peek(3)[:3] == b"\x1f\x8b\x08" else stored
        header = file.read(12)
        if len(header) < 12 or _checksum(header[:8]) != header[8:]:
            raise ValueError("it does not start with a TFRecord header")
        (length,) = struct.unpack("<Q", header[:8])
        if length > 2 * CHANNELS * size**3 + 2**16:
            raise _other_size(path, length, size)
        record: bytes = file.read(length)
        checksum = file.read(4)
        if len(checksum) < 4:
            raise ValueError("it is truncated")
        if checksum != _checksum(record):
            raise ValueError("its checksum is wrong")
        if file.read(1):
            raise ValueError("more follows its first record, and a file must hold one sample")
    return record


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _features(example: bytes) -> dict[bytes, memoryview]:
    """The first value of each feature that is a list of bytes or of packed floats."""
    features = {}
    for _, entry in _fields(dict(_fields(memoryview(example)))[1]):
        parts = dict(_fields(entry))
        for kind, values in _fields(parts[2]):
            if kind in (_BYTES, _FLOATS) and values:
                features[bytes(parts[1])] = next(_fields(values))[1]
    return features


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """A protocol buffer's fields. In an Example, all have a one-byte tag and a length."""
    at = 0
    while at < len(message):
        tag, length = message[at], 0
        for shift in range(0, 64, 7):
            at += 1
            length |= (message[at] & 127) << shift
            if message[at] < 128:
                break
        at += 1 + length
        if tag & 7 != 2 or at > len(message):
            raise ValueError("its record is not a tf.train.Example")
        yield tag >> 3, message[at - length : at]


def _field(number: int, content: bytes) -> bytes:
    header, length = [number << 3 | 2], len(content)
    while length >= 128:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length]) + content
