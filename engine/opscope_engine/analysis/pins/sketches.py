"""A tensor in a few hundred numbers, to which every one of its values contributes.

The flat tensor is cut into stretches, and each is summed with fixed, random-looking signs and divided by the root of
its length. So the difference of two sketches is as large as a typical value's change, whether that is noise, an offset
or another order. A tensor with no more values than the sketch has room for is its own sketch.
"""

import zlib
from dataclasses import dataclass

import numpy as np

from opscope_engine.analysis.compare.values import Values
from opscope_engine.tensors import Array, is_floating

_EXACT_INTEGERS = 2**31 - 1
"""Wider integers are taken modulo this prime, so that their sums are exact in float64."""


@dataclass(frozen=True, eq=False)
class Sketch:
    shape: tuple[int, ...]
    dtype: str
    sums: Array
    oddities: int
    """A checksum of where the NaNs and infinities are, or 0 if there are none. They count as zeros in `sums`."""


def sketch(values: Values, room: int) -> Sketch:
    stored = values.stored
    if stored.dtype.kind in "iu" and stored.itemsize == 8:
        values = Values(np.fmod(stored, _EXACT_INTEGERS), values.quantization)
    numbers = values.real().ravel()
    odd = np.flatnonzero(~np.isfinite(numbers))
    kinds = np.where(np.isnan(numbers[odd]), 0, np.sign(numbers[odd]))
    oddities = zlib.crc32(np.stack([odd, kinds]).astype("<i8").tobytes())
    numbers[odd] = 0
    with np.errstate(all="ignore"):
        if numbers.size > room:
            numbers = stretch_sums(numbers * _signs(numbers.size), room) / np.sqrt(stretch_length(numbers.size, room))
        if values.is_real and not (is_floating(stored.dtype) and stored.itemsize == 8):
            numbers = numbers.astype(np.float32)
    dtype = "string" if stored.dtype.kind in "OUS" else stored.dtype.name
    return Sketch(stored.shape, dtype, np.nan_to_num(numbers), oddities)


def stretch_length(size: int, room: int) -> float:
    return max(size / room, 1.0)


def stretch_sums(flat: Array, room: int) -> Array:
    return flat if flat.size <= room else np.add.reduceat(flat, np.arange(room) * flat.size // room)


def _signs(count: int) -> Array:
    """A hash of each position. Pins outlive a release of NumPy, whose random numbers may change."""
    bits = np.arange(1, count + 1, dtype=np.uint64)
    for _ in range(3):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(29)
    return np.where(bits >> np.uint64(63), np.int8(-1), np.int8(1))
