"""The ways to read the other side's tensor as one of ours: its element type, its layout and its scale."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from opscope_engine.analysis.compare.alignment.fitting import fitted
from opscope_engine.analysis.compare.values import Values, converted, described, distance, peak
from opscope_engine.tensors import Array, Quantization, is_floating

LAYOUTS = ("NCHW", "NHWC", "NC4HW4")

_RAW_TYPES = ("float32", "float16", "int8", "uint8", "int32", "int64", "float64", "int16")
_RELATED = 0.5
"""Beyond this distance a tensor's values say nothing about how to read it."""


@dataclass(frozen=True, eq=False)
class Given:
    """A tensor as the other side gave it. `form` is "array", "text" (no shape) or "bytes" (no dtype either)."""

    values: Values
    form: str = "array"
    quantization: Quantization | None = None
    """What the user states for a dump."""


@dataclass(frozen=True, eq=False)
class Reading:
    values: Values
    layout: str = ""
    """The other side's, if it is not ours."""
    is_fitted: bool = False
    """Whether nobody stated its scale, so that it is estimated from our values."""
    is_guess: bool = False
    """Whether neither its shape nor its values tell its layout."""


def readings(given: Given, ours: Values, layouts: Collection[str], is_dump: bool) -> Iterator[Reading]:
    """Those that have our shape, the plainest first. An array that already has it is only tried in `layouts`."""
    for values in _typed(given, ours):
        if values.quantization is not None and len(values.quantization.scale) > 1 and values.shape != ours.shape:
            values = Values(values.real(), resolution=values.step)
        is_flat = given.form != "array" or (is_dump and len(_squeezed(values.shape)) <= 1)
        for layout, array in arrangements(values.stored, ours.shape, is_flat, layouts):
            arranged = replace(values, stored=array)
            meant = _meaning(arranged, given, ours) if is_dump else arranged
            yield Reading(meant, layout)
            yield from (Reading(scaled, layout, is_fitted=True) for scaled in fitted(meant, ours))


def best_reading(options: list[Reading], ours: Values, usual_layout: str) -> Reading:
    """A less plain reading must be clearly nearer to our values. If none is near, the other tensors' layout decides."""
    if len(options) == 1:
        return options[0]
    options = sorted(options, key=lambda option: option.layout != usual_layout)
    distances = [distance(option.values, ours) for option in options]
    if min(distances) > _RELATED:
        return replace(options[0], is_guess=len({option.layout for option in options}) > 1)
    enough = min(2 * min(distances), _RELATED)
    return next(option for option, far in zip(options, distances, strict=True) if far <= enough)


def misfit(given: Given, ours: Values, usual_layout: str) -> Reading:
    """For a tensor whose size is not ours, as when more boxes were kept or the padding is another."""
    values = next(_typed(given, ours), given.values)
    stored, row = values.stored, math.prod(ours.shape[1:])
    if given.form != "array" and ours.shape and row and stored.size % row == 0:
        stored = stored.reshape(-1, *ours.shape[1:])
    elif stored.ndim == len(ours.shape) == 4 and usual_layout in (orders := _orders(4)):
        stored = stored.transpose(np.argsort(orders[usual_layout]))
    return Reading(described(stored, values.quantization or given.quantization, values.resolution))


def arrangements(
    array: Array, shape: tuple[int, ...], is_flat: bool, layouts: Collection[str]
) -> Iterator[tuple[str, Array]]:
    """The array in `shape`, for each layout that it may have."""
    is_settled = array.shape == shape and not is_flat
    for layout, order in _orders(len(shape)).items():
        stored_shape = tuple(shape[axis] for axis in order)
        moves_nothing = [axis for axis in order if shape[axis] != 1] == [a for a, n in enumerate(shape) if n != 1]
        if layout and (moves_nothing or (is_settled and layout not in layouts)):
            continue
        if array.size == math.prod(shape) and (is_flat or _squeezed(array.shape) == _squeezed(stored_shape)):
            yield layout, array.reshape(stored_shape).transpose(np.argsort(order).tolist())
    is_blocked = array.ndim == len(shape) + 1 and array.shape[-1] == 4
    if len(shape) >= 2 and (is_flat or is_blocked or "NC4HW4" in layouts):
        for channel_axis in dict.fromkeys((1, len(shape) - 1)):
            if (unpacked := _unpacked(array, shape, channel_axis)) is not None:
                yield "NC4HW4", unpacked


def rearranged(values: Values, shape: tuple[int, ...], layout: str) -> Values:
    """Another net's tensor in our shape, once its layout is known."""
    if values.quantization is not None and len(values.quantization.scale) > 1 and (layout or values.shape != shape):
        values = Values(values.real(), resolution=values.step)
    if not layout and values.shape == shape:
        return values
    found = (array for name, array in arrangements(values.stored, shape, False, [layout]) if name == layout)
    return replace(values, stored=next(found, values.stored))


def put_back(array: Array, shape: tuple[int, ...], layout: str) -> Array | None:
    """The reverse of `rearranged`: one of ours in the other side's `shape`."""
    order = _orders(array.ndim).get(layout)
    return array.transpose(order).reshape(shape) if order is not None and array.size == math.prod(shape) else None


def _orders(rank: int) -> dict[str, tuple[int, ...]]:
    """By layout: our axes in the order in which the other side has them."""
    orders = {"": tuple(range(rank))}
    if rank >= 3:
        orders |= {"NHWC": (0, *range(2, rank), 1), "NCHW": (0, rank - 1, *range(1, rank - 1))}
    return orders


def _unpacked(array: Array, shape: tuple[int, ...], channel_axis: int) -> Array | None:
    """From `[batch, channels / 4, spatial..., 4]`, where the last block of channels is padded."""
    channels = shape[channel_axis]
    batch, *spatial = (size for axis, size in enumerate(shape) if axis != channel_axis)
    blocks = -(-channels // 4)
    if array.size != batch * blocks * math.prod(spatial) * 4:
        return None
    lanes_second = np.moveaxis(array.reshape(batch, blocks, *spatial, 4), -1, 2)
    return np.moveaxis(lanes_second.reshape(batch, blocks * 4, *spatial)[:, :channels], 1, channel_axis)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _typed(given: Given, ours: Values) -> Iterator[Values]:
    if given.form != "bytes":
        yield given.values
        return
    data = given.values.stored
    own = [] if ours.stored.dtype.kind == "O" else [ours.stored.dtype]
    for dtype in dict.fromkeys([*own, *map(np.dtype, _RAW_TYPES)]):
        is_likely = dtype.kind in "iu" if given.quantization else dtype in own or _could_store(dtype, ours)
        if is_likely and data.size % dtype.itemsize == 0:
            yield Values(data.view(dtype))


def _could_store(dtype: np.dtype, ours: Values) -> bool:
    return is_floating(dtype) or dtype.itemsize == 1 or not ours.is_real


def _meaning(values: Values, given: Given, ours: Values) -> Values:
    """What a dump's numbers stand for: integers have the stated scale or ours, and floats may be ours dequantised."""
    stored, dtype = values.stored, ours.stored.dtype
    if given.form == "text" and stored.size and stored.dtype.kind == "f" and (stored == np.rint(stored)).all():
        stored = stored.astype(np.int64) if peak(stored) < 2**31 else stored
    if given.form == "text" and stored.dtype.kind == "i":
        stored = _narrowed(stored, dtype)
    is_whole = stored.dtype.kind in "iu"
    if is_whole and given.quantization is not None:
        return described(stored, given.quantization)
    if is_whole and ours.quantization is not None:
        return described(stored, _for_dtype(ours, stored.dtype))
    if ours.quantization is not None and values.is_real:
        snapped = converted(values, dtype, ours.quantization)
        is_on_grid = peak(snapped.real() - values.real()) <= ours.step / 20
        return snapped if is_on_grid else values
    return Values(stored) if is_whole else values


def _narrowed(whole: Array, preferred: np.dtype) -> Array:
    """Text does not say which integers it holds, but the range of a quantised tensor matters."""
    for dtype in (preferred, np.dtype(np.int8), np.dtype(np.uint8)):
        if dtype.kind in "iu" and np.array_equal(narrow := whole.astype(dtype), whole):
            return narrow
    return whole


def _for_dtype(ours: Values, dtype: np.dtype) -> Quantization | None:
    """Our quantisation, for a device that keeps int8 as uint8 or the other way round."""
    quantization = ours.quantization
    if quantization is None or dtype.itemsize != ours.stored.dtype.itemsize:
        return quantization
    shift = np.iinfo(dtype).min - np.iinfo(ours.stored.dtype).min
    return Quantization(quantization.scale, [zero + shift for zero in quantization.zero_point], quantization.axis)
