"""Where each format's ops keep sizes that were written for one input shape."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.graph.structure import Graph, Node
from opscope_engine.tensors import Array


@dataclass(frozen=True)
class Sizes:
    """The sizes are the input at `slot` or, if that is not connected, `attrs`: one list, or one number each."""

    kind: Literal["reshape", "resize", "slice"]
    slot: int | None = None
    attrs: tuple[str, ...] = ()
    axes: tuple[int, ...] | None = None
    """The axis of each size, unless there is one for every axis."""
    source_slot: int = 0
    copies_zero: bool = False
    """Whether a 0 stands for the input's size."""
    whole: int | None = None
    """What stands for all of an axis in a slice."""
    mask: str | None = None
    """The attribute whose bits say that instead."""
    values: tuple[int, ...] = ()


_TFLITE_RESIZE = Sizes("resize", 1, axes=(1, 2))
_ARMNN_RESIZE = Sizes("resize", attrs=("targetHeight", "targetWidth"), axes=(2, 3))
_PADDLE_RESHAPE = Sizes("reshape", 1, ("shape",), copies_zero=True)
_PADDLE_RESIZE = Sizes("resize", 1, ("out_h", "out_w"), axes=(2, 3))
_OPS = {
    ("", "Reshape"): Sizes("reshape", 1, copies_zero=True),
    ("", "Resize"): Sizes("resize", 3),
    ("", "Slice"): Sizes("slice", 2, ("ends",), whole=2**63 - 1),
    ("tflite", "RESHAPE"): Sizes("reshape", 1, ("new_shape",)),
    ("tflite", "RESIZE_BILINEAR"): _TFLITE_RESIZE,
    ("tflite", "RESIZE_NEAREST_NEIGHBOR"): _TFLITE_RESIZE,
    ("tflite", "TRANSPOSE_CONV"): Sizes("resize", 0, source_slot=2),
    ("tflite", "SLICE"): Sizes("slice", 2, whole=-1),
    ("tflite", "STRIDED_SLICE"): Sizes("slice", 2, mask="end_mask"),
    ("mnn", "Reshape"): Sizes("reshape", 1, ("dims",), copies_zero=True),
    ("mnn", "Interp"): Sizes("resize", 1, ("outputHeight", "outputWidth"), axes=(2, 3)),
    ("mnn", "SliceTf"): Sizes("slice", 2, whole=-1),
    ("mnn", "StridedSlice"): Sizes("slice", 2, mask="endMask"),
    ("armnn", "Reshape"): Sizes("reshape", attrs=("targetShape",)),
    ("armnn", "Resize"): _ARMNN_RESIZE,
    ("armnn", "ResizeBilinear"): _ARMNN_RESIZE,
    ("armnn", "Slice"): Sizes("slice", attrs=("size",)),
    ("armnn", "StridedSlice"): Sizes("slice", attrs=("end",), mask="endMask"),
    ("paddle", "reshape"): _PADDLE_RESHAPE,
    ("paddle", "reshape2"): _PADDLE_RESHAPE,
    ("paddle", "slice"): Sizes("slice", 2, ("ends",), whole=2**31 - 1),
    **{("paddle", f"{how}_interp{v}"): _PADDLE_RESIZE for how in ("nearest", "bilinear") for v in ("", "_v2")},
}


def hard_coded(graph: Graph, node: Node) -> Sizes | None:
    """The node's sizes, if they are constant. Its `slot` is `None` if they are attributes."""
    sizes = _OPS.get((node.domain, node.op))
    if sizes is None or not _input(node, sizes.source_slot) or not any(node.outputs[:1]) or _goes_by_others(node):
        return None
    if tensor := _input(node, sizes.slot):
        values = graph.constants.get(tensor)
    else:
        sizes = replace(sizes, slot=None)
        stated = [node.attrs.get(name) for name in sizes.attrs]
        values = np.array(stated).ravel() if all(isinstance(each, int | tuple) for each in stated) else None
    if values is None or not values.size or values.ndim != 1 or values.dtype.kind != "i":
        return None
    if sizes.kind == "resize" and values.min() < 1:
        return None
    sizes = replace(
        sizes, values=tuple(values.tolist()), copies_zero=sizes.copies_zero and not node.attrs.get("allowzero")
    )
    return _with_axes(graph, node, sizes)


def _goes_by_others(node: Node) -> bool:
    """Paddle prefers a scale, or a tensor for each size."""
    if node.domain != "paddle":
        return False
    return any(node.inputs[3 if node.op == "slice" else 2 :]) or bool(np.any(node.attrs.get("scale", 0)))


def _with_axes(graph: Graph, node: Node, sizes: Sizes) -> Sizes | None:
    if node.domain == "mnn" and node.attrs.get("fromType"):
        sizes = replace(sizes, mask=None, whole=2**31 - 1)
    if sizes.kind == "slice" and sizes.mask is None and (tensor := _input(node, 3)):
        axes = graph.constants.get(tensor)
        return None if axes is None else replace(sizes, axes=tuple(axes.ravel().tolist()))
    if isinstance(node.attrs.get("axes"), tuple):
        return replace(sizes, axes=node.attrs["axes"])
    if sizes.axes and len(sizes.values) != len(sizes.axes):
        return replace(sizes, axes=None)
    if sizes.axes and "NHWC" in (node.attrs.get("dataLayout"), node.attrs.get("inputFormat")):
        return replace(sizes, axes=(1, 2))
    return sizes


def overruling_input(graph: Graph, node: Node, attrs: Mapping[str, Any]) -> tuple[int, Array] | None:
    """A reshape's input wins over its attribute. For a new value of that, the slot and the array to go with it."""
    sizes = _OPS.get((node.domain, node.op))
    if sizes is None or sizes.kind != "reshape" or sizes.slot is None or not sizes.attrs:
        return None
    tensor, [name] = _input(node, sizes.slot), sizes.attrs
    if not tensor or attrs.get(name) is None or not isinstance(node.attrs.get(name), tuple):
        return None
    if tensor not in graph.constants:
        raise InvalidError(
            f"{name} would do nothing, since its input {tensor!r} gives the sizes. Disconnect that first"
        )
    wanted = np.array(node.attrs[name], graph.constants[tensor].dtype)
    return None if np.array_equal(wanted, graph.constants[tensor]) else (sizes.slot, wanted)


def _input(node: Node, slot: int | None) -> str:
    return node.inputs[slot] if slot is not None and slot < len(node.inputs) else ""
