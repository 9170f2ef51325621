"""What an op needs and its file keeps elsewhere: the scales of an LSTM's intermediates, and those of blocks."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from opscope_engine.errors import FormatError
from opscope_engine.formats.tflite.tensors import Fields
from opscope_engine.ops.tflite.options import enum_of
from opscope_engine.ops.tflite.recurrent import INTERMEDIATES

_SCALES, _ZEROS = INTERMEDIATES
_BLOCKWISE = enum_of("QuantizationParameters", "details_type").numbers["BlockwiseQuantization"]
_TYPES = enum_of("Tensor", "type").numbers


def intermediate_attrs(op: str, tensors: Sequence[Fields]) -> dict[str, Any]:
    """A tensor without a scale has 0."""
    stored = [tensor.get("quantization") or {} for tensor in tensors]
    scales = tuple(float((each.get("scale") or [0])[0]) for each in stored)
    if op not in ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM") or not any(scales):
        return {}
    return {_SCALES: scales, _ZEROS: tuple(int((each.get("zero_point") or [0])[0]) for each in stored)}


def intermediates_for(op: str, attrs: Mapping[str, Any], old: Sequence[Fields]) -> Sequence[Fields]:
    """The inverse. `old` are those that the node came with."""
    scales, zeros = attrs.get(_SCALES), attrs.get(_ZEROS, ())
    if scales is None or intermediate_attrs(op, old) == {_SCALES: scales, _ZEROS: zeros}:
        return old
    if not isinstance(scales, tuple) or not isinstance(zeros, tuple) or len(scales) != len(zeros):
        raise FormatError(f"its {_SCALES} and {_ZEROS} must be lists of one length")
    if len(old) != len(scales):
        old = [{"shape": [0], "type": _TYPES["INT16" if at < 4 else "INT8"]} for at in range(len(scales))]
    return [
        {**tensor, "quantization": {"scale": [scale], "zero_point": [zero]} if scale else None}
        for tensor, scale, zero in zip(old, scales, zeros, strict=True)
    ]


def block_scales(weight: Fields, tensors: Sequence[Fields]) -> int | None:
    """The index of the tensor with a weight's scales, if it has symmetric blocks along its rows."""
    stored, shape = weight.get("quantization") or {}, weight.get("shape", ())
    details = stored.get("details") if stored.get("details_type") == _BLOCKWISE else None
    if details is None or not 0 <= (index := details.get("scales", 0)) < len(tensors) or len(shape) != 2:
        return None
    zeros, size = details.get("zero_points", -1), details.get("block_size", 0)
    if zeros >= 0 and (zeros >= len(tensors) or tensors[zeros]["buffer"].any()):
        return None
    if details.get("block_shape") not in (None, [], [1, size]):
        return None
    return index if math.prod(tensors[index].get("shape", ())) * size == math.prod(shape) else None


def blockwise(index: int, block_size: int) -> Fields:
    """The quantisation of a weight whose scales are in the tensor `index`."""
    return {"details_type": _BLOCKWISE, "details": {"scales": index, "zero_points": -1, "block_size": block_size}}
