"""A convolution's packed weights (`quanParameter`), as float32. The steps and their rounding are MNN's own."""

import math

import numpy as np

from opscope_engine.errors import FormatError, UnsupportedError
from opscope_engine.formats.mnn.passthrough import Fields
from opscope_engine.memory import check_fits
from opscope_engine.tensors import Array

INDEXED, SPARSE, HALF, RAW, REAL = 1, 2, 3, 4, 8
_NOTHING = np.empty(0, np.int8)


class _Cursor:
    def __init__(self, buffer: Array) -> None:
        self._left = buffer.view(np.uint8)

    def array(self, dtype: str, count: int) -> Array:
        size = np.dtype(dtype).itemsize * count
        if size > len(self._left):
            raise FormatError(f"its packed weights need {size:,} more bytes, but only {len(self._left):,} are left")
        taken, self._left = self._left[:size], self._left[size:]
        return np.frombuffer(taken.tobytes(), dtype)

    def number(self, dtype: str = "u1") -> int:
        return int(self.array(dtype, 1)[0])

    def shape(self, wide: bool) -> list[int]:
        if not 1 <= (rank := self.number()) <= 4:
            raise FormatError(f"its packed weights have {rank} axes, not 1 to 4")
        return self.array("<u4" if wide else "<u2", rank).tolist()

    def bit_fields(self, count: int, width: int) -> Array:
        """High bit first."""
        if not 1 <= width <= 8:
            raise FormatError(f"its packed weights have indices of {width} bits, not 1 to 8")
        raw = self.array("u1", -(-count * width // 8))
        if width == 8:
            return raw
        return np.packbits(np.unpackbits(raw, count=count * width).reshape(count, width), axis=1)[:, 0] >> (8 - width)

    def looked_up(self, count: int) -> tuple[Array, int]:
        """A table, and `count` indices into it once it is sorted. Gives their values, and the width of one."""
        table = np.sort(self.array("i1", self.number() or 256))
        width = max(1, (len(table) - 1).bit_length())
        indices = self.bit_fields(count, width)
        if indices.max(initial=0) >= len(table):
            raise FormatError(f"a packed weight is entry {indices.max()} of a table of {len(table)}")
        return table[indices], width


def unpack_weights(convolution: Fields) -> Array:
    """Flat. A `FormatError` is damage, and an `UnsupportedError` a packing that opscope does not know."""
    packing = convolution["quanParameter"]
    kind, alpha = packing.get("type", 0), _alpha(packing)
    buffer = packing.get("buffer", _NOTHING)
    if "index" in packing:
        return _scattered(packing["index"], alpha, packing.get("weightSize", 0))
    if not buffer.size and "weight" in convolution.get("symmetricQuan", {}):
        return _scaled(convolution["symmetricQuan"]["weight"], alpha, None)
    if kind in (HALF, REAL):
        dtype = "<f2" if kind == HALF else "<f4"
        return _Cursor(buffer).array(dtype, buffer.size // np.dtype(dtype).itemsize).astype(np.float32)
    if kind not in (INDEXED, SPARSE, RAW):
        raise UnsupportedError(f"type {kind}")
    steps = buffer if kind == RAW else _steps(_Cursor(buffer), packing, alpha)
    factor, lowest = np.float32(packing.get("quantScale", 0)), packing.get("aMin", 0)
    is_old_raw = kind == RAW and lowest == 0 and abs(factor) < 1e-6
    with np.errstate(all="ignore"):
        alpha = alpha if is_old_raw or packing.get("has_scaleInt") else alpha * factor
    return _scaled(steps, alpha, min(lowest or -128, 0) if packing.get("readType") or is_old_raw else None)


def _alpha(packing: Fields) -> Array:
    if packing.get("scaleStorage") == "FP16":
        return packing.get("alphaFp16", np.empty(0, np.uint16)).view("<f2").astype(np.float32)
    return packing.get("alpha", np.empty(0, np.float32))


def _steps(cursor: _Cursor, packing: Fields, alpha: Array) -> Array:
    shape = cursor.shape(bool(packing.get("shapeInt32")))
    count = math.prod(shape)
    if packing["type"] == INDEXED:
        return cursor.looked_up(count)[0]
    _check_count(count)
    stored = cursor.number("<u4")
    places = np.cumsum(cursor.bit_fields(stored, cursor.number()), dtype=np.int64)
    values, width = cursor.looked_up(stored)
    if places.max(initial=-1) >= count:
        raise FormatError(f"a sparse weight lies at {places.max():,}, of {count:,}")
    steps = np.zeros(count, np.int8)
    if count and len(alpha) == 2 * shape[0]:
        # What is not stored is each row's step for zero.
        with np.errstate(all="ignore"):
            zero = np.where(alpha[1::2] > 1e-6, np.floor(-alpha[::2] / alpha[1::2] + 0.5), 0) - (1 << width - 1)
            steps.reshape(shape[0], -1)[:] = zero.astype(np.int64).astype(np.int8)[:, None]
    steps[places] = values
    return steps


def _scattered(places: Array, values: Array, count: int) -> Array:
    if len(places) != len(values) or (places.size and places.max() >= count):
        raise FormatError(f"its {len(values):,} sparse weights do not fit their {len(places):,} places, of {count:,}")
    _check_count(count)
    weights = np.zeros(count, np.float32)
    weights[places] = values
    return weights


def _check_count(count: int) -> None:
    try:
        check_fits("weight", (count,), np.dtype(np.float32))
    except UnsupportedError as error:
        raise FormatError(str(error)) from None


def _scaled(steps: Array, alpha: Array, lowest: int | None) -> Array:
    """Groups split the weights evenly. With `lowest`, each has a pair: the value of that step, and the scale."""
    groups = len(alpha) if lowest is None else len(alpha) // 2
    if not groups or len(steps) % groups:
        raise FormatError(f"its {len(steps):,} packed weights cannot share {groups:,} scales evenly")
    rows = steps.reshape(groups, len(steps) // groups).astype(np.float32)
    with np.errstate(all="ignore"):
        if lowest is None:
            return (rows * alpha[:, None]).reshape(-1)
        minimum, scale = alpha[: 2 * groups].reshape(groups, 2).T[:, :, None]
        return (rows * scale + (minimum - np.float32(lowest) * scale)).reshape(-1)
