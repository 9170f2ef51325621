"""The quantisation of a tensor in a run, which a net states on the tensor or in the ops around it."""

from collections.abc import Callable, Iterator

import numpy as np

from opscope_engine.graph.inference import Analysis
from opscope_engine.graph.structure import Node
from opscope_engine.ops.registry import RUNTIME_DOMAIN
from opscope_engine.tensors import Array, Quantization

QUANTISED_SLOTS: dict[str, tuple[tuple[int, ...], ...]] = {
    "QuantizeLinear": ((-1, 1, 1),),
    "DequantizeLinear": ((0, 1, 1),),
    "QLinearConv": ((0, 1, 1), (3, 4, 0), (-1, 6, 1)),
    "QLinearMatMul": ((0, 1, -2), (3, 4, -1), (-1, 6, -2)),
    **dict.fromkeys(("QLinearAdd", "QLinearMul"), ((0, 1, 1), (3, 4, 1), (-1, 6, 1))),
    **dict.fromkeys(
        ("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax", "QLinearAveragePool", "QLinearGlobalAveragePool"),
        ((0, 1, 1), (-1, 3, 1)),
    ),
    "QLinearConcat": ((-1, 0, 1),),
    "QLinearWhere": ((1, 2, 1), (4, 5, 1), (-1, 7, 1)),
    "QGemm": ((0, 1, 0), (3, 4, 1), (-1, 7, 1)),
    "QAttention": ((0, 3, 1, 6), (1, 4, 1, 7)),
    "QEmbedLayerNormalization": tuple((2 + table, 8 + table, 0, 13 + table) for table in range(5)),
    "MatMulIntegerToFloat": ((0, 2, -2, 4), (1, 3, -1, 5)),
    "DynamicQuantizeMatMul": ((1, 2, -1),),
    "DynamicQuantizeLSTM": ((1, 8, 0), (2, 10, 0)),
    "MatMulNBits": ((1, 2, 0),),
    "GatherBlockQuantized": ((0, 2, 0),),
}
"""For each quantised input, or the output at -1: its slot, the slot of its scale, and the axis of many scales.

The slot of its zero point follows, unless it is the one after the scale's.
"""

_KEEPING_SCALE = frozenset({"Flatten", "Identity", "MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"})
"""ONNX ops that quantisers leave between two quantised ones, since they only move or pick integers."""


def quantization_of(
    graph: Analysis, name: str, array: Array, value_of: Callable[[str], Array | None]
) -> Quantization | None:
    """`value_of` gives the run's other tensors, since ONNX's scales are tensors too."""
    stated = graph.tensors[name].quantization if name in graph.tensors else None
    return stated or _claimed(graph, name, value_of) or _of_mnn(graph, name, array)


def real_output(graph: Analysis, name: str, stored: Array) -> Array:
    """`scale × (integer − zero point)` if the net's constants say how, and else the values as they are."""
    stated = quantization_of(graph, name, stored, graph.net.constants.get) if stored.dtype.kind in "iu" else None
    if stated is None or not scales_fit(stated, stored.shape):
        return stored
    along = [1] * stored.ndim
    if len(stated.scale) > 1:
        along[stated.axis or 0] = -1
    return np.asarray((stored - np.reshape(stated.zero_point, along)) * np.reshape(stated.scale, along), np.float32)


def real_zeros(like: Array, quantization: Quantization | None) -> Array:
    """Integers that stand for 0, in the shape and dtype of `like`."""
    if quantization is None or not scales_fit(quantization, like.shape):
        return np.zeros(like.shape, like.dtype)
    along = [1] * like.ndim
    if len(quantization.zero_point) > 1:
        along[quantization.axis or 0] = -1
    return np.broadcast_to(np.reshape(quantization.zero_point, along), like.shape).astype(like.dtype, order="C")


def scales_fit(quantization: Quantization, shape: tuple[int, ...]) -> bool:
    """Whether the scales are usable, and there is one for the tensor or one for each index along the axis."""
    count, axis = len(quantization.scale), quantization.axis
    if not count or len(quantization.zero_point) != count or not all(0 < s < np.inf for s in quantization.scale):
        return False
    return count == 1 or (axis is not None and -len(shape) <= axis < len(shape) and shape[axis] == count)


def claimed_scales(node: Node, value_of: Callable[[str], Array | None]) -> Iterator[tuple[str, Quantization | None]]:
    """The tensors that a sound node takes for quantised, and how: `None` where that is unknown, or by blocks."""
    if node.domain not in ("", RUNTIME_DOMAIN):
        return
    if node.op == "DynamicQuantizeLinear":
        yield node.outputs[0], _quantization(node.outputs[1:], None, value_of)
    slots, inputs = QUANTISED_SLOTS.get(node.op, ()), dict(enumerate(node.inputs))
    if node.op == "QLinearConcat":
        slots += tuple((slot, slot + 1, 1) for slot in range(2, len(inputs), 3))
    for slot, scale_slot, axis, *zero_slot in slots:
        name, scale = node.outputs[0] if slot < 0 else inputs.get(slot), inputs.get(scale_slot)
        if name and scale:
            zero = inputs.get(next(iter(zero_slot), scale_slot + 1), "")
            along = 0 if node.attrs.get("transB") else node.attrs.get("axis", axis)
            yield name, None if node.attrs.get("block_size") else _quantization((scale, zero), along, value_of)


def _quantization(
    names: tuple[str, ...], axis: int | None, value_of: Callable[[str], Array | None]
) -> Quantization | None:
    scale_name, zero_name, *_ = *names, "", ""
    scale, zero = value_of(scale_name), value_of(zero_name) if zero_name else np.array(0)
    if scale is None or zero is None or scale.ndim > 1 or "float" in zero.dtype.name:
        return None
    return Quantization(scale.astype(float).tolist(), zero.astype(int).tolist(), axis if scale.size > 1 else None)


def _of_mnn(graph: Analysis, name: str, array: Array) -> Quantization | None:
    """In MNN's older int8 form the ops at a tensor's ends may know its scale. Between two `ConvInt8` none may."""
    for node in graph.net.nodes:
        is_written, is_read = name in node.outputs, name in node.inputs[:1]
        if node.domain != "mnn" or node.name in graph.problems or not (is_written or is_read):
            continue
        if scale := node.attrs.get("scaleOut" if is_written else "scaleIn"):
            return Quantization(scale, node.attrs.get("outputZeroPoint" if is_written else "zeroPoint", 0))
        if node.op != ("FloatToInt8" if is_written else "Int8ToFloat") or node.attrs.get("floatzeros"):
            continue
        if (factors := graph.net.constants.get(node.inputs[1])) is not None and factors.size:
            axis = min(-1 if node.attrs.get("inputFormat") == "NHWC" else 1, array.ndim - 1)
            # Old files round the number of scales up to a multiple of four, and give a dead channel 0.
            factors = factors.ravel()[: array.shape[axis] if array.ndim else 1].astype(np.float64)
            factors = np.where(factors > 0, factors, factors.max() or 1)
            return Quantization((1 / factors if is_written else factors).tolist(), node.attrs.get("zeroPoint", 0), axis)
    return None


def writer_of(graph: Analysis, name: str) -> Node | None:
    return next((node for node in graph.net.nodes if name in node.outputs), None)


def _claimed(graph: Analysis, name: str, value_of: Callable[[str], Array | None]) -> Quantization | None:
    """The writer's word counts before a reader's. One scale for a whole tensor also holds after it is moved."""
    source = name
    while True:
        around = [node for node in graph.net.nodes if source in node.outputs or source in node.inputs]
        for node in around:
            claims = {} if node.name in graph.problems else dict(claimed_scales(node, value_of))
            if (claim := claims.get(source)) and (source == name or len(claim.scale) == 1):
                return claim
        writer = writer_of(graph, source)
        if writer is None or writer.name in graph.problems:
            return None
        if (writer.domain or writer.op not in _KEEPING_SCALE) and writer.op != "NhwcMaxPool":
            return None
        if writer.outputs[0] != source:
            return None
        source = writer.inputs[0]
