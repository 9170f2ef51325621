"""Protobuf's whole numbers: seven bits a byte, the lowest first. A byte's top bit says that another follows."""

import numpy as np

from opscope_engine.flat import Buffer
from opscope_engine.tensors import Array

MOST_VARINT_BYTES = 10


def varint_at(data: Buffer, at: int, end: int) -> tuple[int, int]:
    """The number at `at` and its size, which is 0 if it does not end in time."""
    if at < end and data[at] < 0x80:
        return data[at], 1
    value = 0
    for count, byte in enumerate(data[at : min(at + MOST_VARINT_BYTES, end)]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value % 2**64, count + 1
    return 0, 0


def packed_bounds(raw: memoryview) -> Array:
    """Where each number of a packed list starts, and then where the last one ends."""
    return np.concatenate([[0], np.flatnonzero(np.frombuffer(raw, np.uint8) < 0x80) + 1])


def packed_varints(raw: memoryview, bounds: Array) -> Array:
    """All numbers of a packed list, as uint64."""
    stored, sizes = np.frombuffer(raw, np.uint8), np.diff(bounds)
    numbers = np.zeros(len(sizes), np.uint64)
    for place in range(min(MOST_VARINT_BYTES, sizes.max(initial=0))):
        long = sizes > place
        numbers[long] |= (stored[bounds[:-1][long] + place] & 0x7F).astype(np.uint64) << np.uint64(7 * place)
    return numbers
