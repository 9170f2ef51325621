"""Whether a quantisation can apply, and those of ONNX, which states them as inputs of the ops around a tensor."""

from collections.abc import Callable, Iterator

import numpy as np

from opscope_engine.graph import Node
from opscope_engine.tensors import Array, Quantization

QUANTISED_SLOTS: dict[str, tuple[tuple[int, int, int], ...]] = {
    "QuantizeLinear": ((-1, 1, 1),),
    "DequantizeLinear": ((0, 1, 1),),
    "QLinearConv": ((0, 1, 1), (3, 4, 0), (-1, 6, 1)),
    "QLinearMatMul": ((0, 1, -2), (3, 4, -1), (-1, 6, -2)),
}
"""For each quantised input, or the output at -1: its slot, the slot of its scale, and the axis of many scales."""


def scales_fit(quantization: Quantization, shape: tuple[int, ...]) -> bool:
    """Whether the scales are usable, and there is one for the tensor or one for each index along the axis."""
    count, axis = len(quantization.scale), quantization.axis
    if not count or len(quantization.zero_point) != count or not all(0 < s < np.inf for s in quantization.scale):
        return False
    return count == 1 or (axis is not None and -len(shape) <= axis < len(shape) and shape[axis] == count)


def claimed_scales(node: Node, value_of: Callable[[str], Array | None]) -> Iterator[tuple[str, Quantization | None]]:
    """The tensors that a sound node takes for quantised, and how: `None` where that is unknown, or by blocks."""
    if node.domain:
        return
    if node.op == "DynamicQuantizeLinear":
        yield node.outputs[0], _quantization(node.outputs[1:], None, value_of)
    for slot, scale_slot, axis in QUANTISED_SLOTS.get(node.op, ()):
        name = node.outputs[0] if slot < 0 else node.inputs[slot]
        quantization = _quantization(node.inputs[scale_slot:], node.attrs.get("axis", axis), value_of)
        yield name, None if node.attrs.get("block_size") else quantization


def _quantization(
    names: tuple[str, ...], axis: int | None, value_of: Callable[[str], Array | None]
) -> Quantization | None:
    scale_name, zero_name, *_ = *names, "", ""
    scale, zero = value_of(scale_name), value_of(zero_name) if zero_name else np.array(0)
    if scale is None or zero is None or scale.ndim > 1 or "float" in zero.dtype.name:
        return None
    return Quantization(scale.astype(float).tolist(), zero.astype(int).tolist(), axis if scale.size > 1 else None)
