"""Files with no header to say what they are: numbers as text, or the bare bytes of a tensor."""

from contextlib import suppress

import numpy as np

from opscope_engine.data.inputs import shaping
from opscope_engine.data.inputs.settings import Assumptions, Settings
from opscope_engine.data.tables import decode_text
from opscope_engine.data.tensors.text_numbers import Numbers, readings_of
from opscope_engine.errors import FeedError, FormatError
from opscope_engine.tensors import Array, TensorInfo, is_integral

_SAMPLE = 4096
_USUAL_DTYPES = {1: "uint8 or int8", 2: "float16 or int16", 4: "float32 or int32", 8: "float64 or int64"}


def bare_array(data: bytes, label: str, info: TensorInfo, settings: Settings, assumed: Assumptions) -> Array:
    if info.dtype is not None and info.dtype.kind == "O":
        lines = np.array(decode_text(data, label).removesuffix("\n").split("\n"), object)
        assumed.append(("", "Each line is one string."))
        return _shaped(lines, info, settings, assumed)
    text = None if settings.dtype else _as_text(data, label)
    if text is not None:
        try:
            readings = readings_of(text, label)
        except FormatError:
            # The bytes of a dark picture are all printable.
            if not _has_exact_size(data, info) or 4 * sum(map(str.isdigit, text[:_SAMPLE])) >= len(text[:_SAMPLE]):
                raise
        else:
            return _from_text(readings, info, settings, assumed)
    return _shaped(_from_bytes(data, info, settings, assumed), info, settings, assumed)


def _as_text(data: bytes, label: str) -> str | None:
    """Much binary data can be decoded somehow. A file of numbers, though, is mostly ASCII."""
    with suppress(FormatError):
        text = decode_text(data, label)
        if 4 * sum(map(str.isascii, text[:_SAMPLE])) >= 3 * len(text[:_SAMPLE]):
            return text
    return None


def _has_exact_size(data: bytes, info: TensorInfo) -> bool:
    if info.shape is None or info.dtype is None or shaping.open_axes(info.shape[1:]):
        return False
    return len(data) == shaping.fixed_count(info.shape) * info.dtype.itemsize > 1


def _shaped(values: Array, info: TensorInfo, settings: Settings, assumed: Assumptions) -> Array:
    if settings.shape is not None:
        return shaping.in_stated_shape(values, settings.shape)
    return shaping.from_table(values, info.shape, assumed)


def _from_text(readings: list[Numbers], info: TensorInfo, settings: Settings, assumed: Assumptions) -> Array:
    """Of several readings, the input may allow only one."""
    possible, refusals = [], []
    for reading in readings:
        said: Assumptions = [("shape" if len(readings) > 1 else "", note) for note in reading.notes]
        try:
            if reading.is_nested and settings.shape is None:
                possible.append((reading, shaping.from_nested(reading.values, info.shape, said), said))
            else:
                possible.append((reading, _shaped(reading.values, info, settings, said), said))
        except FeedError as error:
            refusals.append(error)
    if not possible:
        raise refusals[0]
    wants_pairs = (settings.shape or info.shape or ())[-1:] == (2,)
    if wants_pairs or (info.dtype is not None and is_integral(info.dtype) and not info.quantization):
        possible = [each for each in possible if not each[0].has_decimal_commas] or possible
    if len(possible) > 1 and (doubts := [reading.doubt for reading, _, _ in possible if reading.doubt]):
        raise FeedError(doubts[0])
    _, array, said = possible[0]
    assumed += said
    return array


def _from_bytes(data: bytes, info: TensorInfo, settings: Settings, assumed: Assumptions) -> Array:
    dtype = np.dtype(settings.dtype) if settings.dtype else info.dtype
    if dtype is None:
        raise FeedError("it looks like raw data, and the input states no dtype. Give the dtype that the file has")
    count, left_over = divmod(len(data), dtype.itemsize)
    if left_over or (settings.shape is None and shaping.filled(count, info.shape) is None):
        width, rest = divmod(len(data), shaping.fixed_count(info.shape) or 1)
        advice = f" Is it {_USUAL_DTYPES[width]}? Then give that dtype" if width in _USUAL_DTYPES and not rest else ""
        raise FeedError(
            f"it is no picture, sound, tensor file or text, and as raw {dtype.name} its {len(data):,} bytes are not "
            f"{shaping.counted_for(info.shape)} values.{advice}"
        )
    values = np.frombuffer(data, dtype)
    if settings.dtype is None:
        if _is_noise(values):
            raise FeedError(
                f"it is no picture, sound, tensor file or text that opscope reads, and as raw {dtype.name} its values "
                "are of all magnitudes, as other data's would be. If it is raw, give the dtype that it has"
            )
        assumed.append(("dtype", f"It is raw {dtype.name}{', little-endian' if dtype.itemsize > 1 else ''}."))
    return values


def _is_noise(values: Array) -> bool:
    """PCM or packed data, read as floats. A tensor may hold tiny values or huge ones, but not many kinds of both."""
    if values.dtype not in (np.float32, np.float64):
        return False
    sizes = np.unique(np.abs(values[:: values.size // _SAMPLE + 1]))
    return bool(min(np.sum(sizes < 1e-20), np.sum(sizes > 1e20)) > max(len(sizes) / 20, 8))
