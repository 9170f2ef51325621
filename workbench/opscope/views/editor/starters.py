"""What a new node starts with, so that it works as soon as it is connected: attributes, and weights that fit."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opscope_engine.graph import Node
from opscope_engine.graph.initialisers import initialised
from opscope_engine.ops import Declaration
from opscope_engine.tensors import Array, Shape, TensorInfo

DEFAULT_FILTERS = 8
DEFAULT_UNITS = 10
DEFAULT_KERNEL = 3

_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "BitShift": {"direction": "LEFT"},
    "Cast": {"to": "float32"},
    "Concat": {"axis": 1},
    "DepthToSpace": {"blocksize": 2},
    "Einsum": {"equation": "...ij,...jk->...ik"},
    "GroupNormalization": {"num_groups": 1},
    "GRU": {"hidden_size": 8},
    "LRN": {"size": 3},
    "LSTM": {"hidden_size": 8},
    "NMSKeep": {"iou_threshold": 0.5, "max_output": 100},
    "RandomNormal": {"shape": (1, 4)},
    "RandomUniform": {"shape": (1, 4)},
    "RNN": {"hidden_size": 8},
    "SpaceToDepth": {"blocksize": 2},
    "Split": {"num_outputs": 2},
    "Unsqueeze": {"axes": (0,)},
    **{op: {"stride_h": 2, "stride_w": 2} for op in ("MAX_POOL_2D", "AVERAGE_POOL_2D")},
    "Convolution": {"kernelX": 3, "kernelY": 3, "padMode": "SAME", "outputCount": DEFAULT_FILTERS},
    "Pooling": {"kernelX": 2, "kernelY": 2, "strideX": 2, "strideY": 2},
    "Convolution2d": {"padLeft": 1, "padRight": 1, "padTop": 1, "padBottom": 1, "dataLayout": "NHWC"},
    "Pooling2d": {"poolWidth": 2, "poolHeight": 2, "strideX": 2, "strideY": 2},
    "conv2d": {"paddings": (1, 1)},
    "pool2d": {"ksize": (2, 2), "strides": (2, 2)},
}
_FORMAT_CONVOLUTIONS = ("CONV_2D", "Convolution", "Convolution2d", "conv2d")
_FORMAT_DENSE = ("FULLY_CONNECTED", "FullyConnected", "fc")
_FORMAT_LAYERS = (*_FORMAT_CONVOLUTIONS, *_FORMAT_DENSE, "DEPTHWISE_CONV_2D")
"""Of TFLite, MNN, Arm NN and Paddle-Lite. No two of them share a name."""
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@dataclass(frozen=True)
class Sizes:
    """What the user may choose of a layer's weights: its filters or units, and its kernel."""

    width: int | None = None
    kernel: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Layer:
    """A node as a recipe sees it. `shape` and `dtype` are those of its first input."""

    op: str
    attrs: Mapping[str, Any]
    shape: Shape
    dtype: Any
    sizes: Sizes = field(default_factory=Sizes)
    seed: int = 0

    def size(self, axis: int) -> int:
        size = self.shape[axis] if -len(self.shape) <= axis < len(self.shape) else None
        if not isinstance(size, int) or not size:
            raise _UnknownSize
        return size

    def weight(self, kind: str, *shape: int, fan_in: int = 0, salt: int = 0) -> Array:
        return initialised(kind, shape, self.dtype, self.seed + salt, fan_in)


class _UnknownSize(Exception):
    """The size that a weight must match is symbolic, or the input lacks that axis."""


def starting_attributes(declaration: Declaration, source: TensorInfo) -> dict[str, Any]:
    """Windows get as many axes as `source` has, or two while that is unknown."""
    axes = max(len(source.shape) - 2, 1) if source.shape else 2
    attrs = dict(_ATTRIBUTES.get(declaration.op, {}))
    if declaration.op in ("MaxPool", "AveragePool", "LpPool", "MaxUnpool"):
        attrs |= {"kernel_shape": (2,) * axes, "strides": (2,) * axes}
    elif declaration.op in ("Conv", "ConvTranspose"):
        attrs["pads"] = (DEFAULT_KERNEL // 2,) * 2 * axes
    elif declaration.op == "Concat" and source.shape and len(source.shape) == 1:
        attrs["axis"] = 0
    return {name: value for name, value in attrs.items() if name in declaration.attributes}


def starting_inputs(declaration: Declaration, layer: Layer) -> dict[int, Array]:
    """Constants by slot. There are none for an op that takes no weights, or while a size that they need is unknown."""
    try:
        constants = _RECIPES[layer.op](layer) if layer.op in _RECIPES else {}
    except _UnknownSize:
        return {}
    return {
        position: constants[slot.name] for position, slot in enumerate(declaration.inputs) if slot.name in constants
    }


def takes_starters(node: Node) -> bool:
    return node.op in (_FORMAT_LAYERS if node.domain else _RECIPES)


def sizes_of(node: Node, weight: Array | None) -> Sizes:
    """The choices that a node's weight shows. They are all `None` for an op that offers none."""
    if weight is None:
        return Sizes()
    if node.domain:
        return _format_sizes(node, weight)
    if node.op == "Conv" and weight.ndim > 2:
        return Sizes(weight.shape[0], weight.shape[2:])
    if node.op == "ConvTranspose" and weight.ndim > 2:
        return Sizes(weight.shape[1] * _group(node.attrs), weight.shape[2:])
    if node.op in ("Gemm", "MatMul") and weight.ndim == 2:
        return Sizes(weight.shape[0 if node.attrs.get("transB") else 1])
    return Sizes()


def _format_sizes(node: Node, weight: Array) -> Sizes:
    """MNN's convolution has its sizes as attributes. New weights are floats, so a quantised layer offers none."""
    if weight.dtype.kind != "f" or node.op == "Convolution":
        return Sizes()
    if node.op in _FORMAT_CONVOLUTIONS and weight.ndim == 4:
        return Sizes(len(weight), weight.shape[1:3] if _is_channels_last(node.op, node.attrs) else weight.shape[2:])
    if node.op in _FORMAT_DENSE and weight.ndim == 2:
        return Sizes(weight.shape[0 if _has_a_row_for_each_unit(node.op, node.attrs) else 1])
    return Sizes()


def _is_channels_last(op: str, attrs: Mapping[str, Any]) -> bool:
    return op == "CONV_2D" or attrs.get("dataLayout") == "NHWC"


def _has_a_row_for_each_unit(op: str, attrs: Mapping[str, Any]) -> bool:
    return op == "FULLY_CONNECTED" or bool(attrs.get("transposeWeightsMatrix"))


def keeping_shape(op: str, source: TensorInfo) -> Sizes:
    """The sizes with which a layer on an edge gives what its readers already expect."""
    shape = source.shape or ()
    width = shape[1 if op in ("Conv", "ConvTranspose", "conv2d") else -1] if len(shape) > 1 else None
    return Sizes(width if isinstance(width, int) else None)


def _group(attrs: Mapping[str, Any]) -> int:
    group = attrs.get("group", attrs.get("groups", 1))
    return group if isinstance(group, int) and group > 0 else 1


def _convolution(layer: Layer) -> dict[str, Array]:
    axes, group = len(layer.shape) - 2, _group(layer.attrs)
    if axes < 1:
        raise _UnknownSize
    channels = layer.size(1)
    filters = group * math.ceil((layer.sizes.width or DEFAULT_FILTERS) / group)
    kernel = layer.attrs.get("kernel_shape") or layer.sizes.kernel or (DEFAULT_KERNEL,)
    kernel = kernel if len(kernel) == axes else kernel[:1] * axes
    ends = (filters, channels // group) if layer.op == "Conv" else (channels, filters // group)
    fan_in = channels // group * math.prod(kernel)
    return {"W": layer.weight("he", *ends, *kernel, fan_in=fan_in), "B": layer.weight("zeros", filters)}


def _dense(layer: Layer) -> dict[str, Array]:
    depth, units = layer.size(0 if layer.attrs.get("transA") else -1), layer.sizes.width or DEFAULT_UNITS
    shape = (units, depth) if layer.attrs.get("transB") else (depth, units)
    return {"B": layer.weight("glorot", *shape, fan_in=depth), "C": layer.weight("zeros", units)}


def _format_layer(layer: Layer) -> dict[str, Array]:
    """Under each name that a format has for those slots. Nobody can guess the scales of a quantised layer."""
    if layer.dtype.kind != "f":
        return {}
    if layer.op == "DEPTHWISE_CONV_2D":
        width = layer.size(-1) * max(layer.attrs.get("depth_multiplier", 1), 1)
        weight = layer.weight("he", 1, DEFAULT_KERNEL, DEFAULT_KERNEL, width, fan_in=DEFAULT_KERNEL**2)
    elif layer.op in _FORMAT_DENSE:
        weight, width = _format_matrix(layer)
    else:
        weight = _format_filter(layer)
        width = len(weight)
    weights = dict.fromkeys(("filter", "Filter", "weight", "weights", "W"), weight)
    return weights | dict.fromkeys(("bias", "biases", "Bias"), layer.weight("zeros", width))


def _format_filter(layer: Layer) -> Array:
    attrs, is_last = layer.attrs, _is_channels_last(layer.op, layer.attrs)
    filters = attrs.get("outputCount") or layer.sizes.width or DEFAULT_FILTERS
    kernel = layer.sizes.kernel or (attrs.get("kernelY", DEFAULT_KERNEL), attrs.get("kernelX", DEFAULT_KERNEL))
    channels = layer.size(-1 if is_last or attrs.get("inputFormat") == "NHWC" else 1) // _group(attrs)
    if min(filters, channels, *kernel) < 1:
        raise _UnknownSize
    shape = (*kernel, channels) if is_last else (channels, *kernel)
    return layer.weight("he", filters, *shape, fan_in=math.prod(shape))


def _format_matrix(layer: Layer) -> tuple[Array, int]:
    """These layers flatten all that follows the batch."""
    first = layer.attrs.get("in_num_col_dims", -1 if layer.attrs.get("keep_num_dims") else 1)
    depth = math.prod(layer.size(axis) for axis in range(len(layer.shape))[first:] or [-1])
    units = layer.sizes.width or DEFAULT_UNITS
    shape = (units, depth) if _has_a_row_for_each_unit(layer.op, layer.attrs) else (depth, units)
    return layer.weight("glorot", *shape, fan_in=depth), units


def _channel_norm(layer: Layer) -> dict[str, Array]:
    ones, zeros = layer.weight("ones", layer.size(1)), layer.weight("zeros", layer.size(1))
    return dict.fromkeys(("scale", "var", "input_var"), ones) | dict.fromkeys(
        ("B", "bias", "mean", "input_mean"), zeros
    )


def _layer_norm(layer: Layer) -> dict[str, Array]:
    first = layer.attrs.get("axis", -1)
    layer.size(first)
    shape = [layer.size(axis) for axis in range(first % len(layer.shape), len(layer.shape))]
    return dict.fromkeys(("Scale", "scale"), layer.weight("ones", *shape)) | {"B": layer.weight("zeros", *shape)}


def _recurrent(layer: Layer) -> dict[str, Array]:
    hidden, directions = layer.attrs.get("hidden_size", 8), 1 + (layer.attrs.get("direction") == "bidirectional")
    rows, depth = _GATES[layer.op] * hidden, layer.size(-1)
    return {
        "W": layer.weight("glorot", directions, rows, depth, fan_in=depth),
        "R": layer.weight("glorot", directions, rows, hidden, fan_in=hidden, salt=1),
        "B": layer.weight("zeros", directions, 2 * rows),
    }


def _whole(*values: int) -> Array:
    return np.array(values, np.int64)


_RECIPES: dict[str, Callable[[Layer], dict[str, Array]]] = {
    **dict.fromkeys(("Conv", "ConvTranspose"), _convolution),
    **dict.fromkeys(("Gemm", "MatMul"), _dense),
    **dict.fromkeys(("BatchNormalization", "InstanceNormalization", "GroupNormalization"), _channel_norm),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), _layer_norm),
    **dict.fromkeys(_GATES, _recurrent),
    **dict.fromkeys(_FORMAT_LAYERS, _format_layer),
    "CumSum": lambda _: {"axis": np.array(-1, np.int64)},
    "DequantizeLinear": lambda _: {"x_scale": np.array(1, np.float32)},
    "Expand": lambda _: {"shape": _whole(1)},
    "Pad": lambda layer: {"pads": _whole(*[0] * 2 * len(layer.shape))},
    "PRelu": lambda layer: {"slope": np.full(1, 0.25, layer.dtype)},
    "QuantizeLinear": lambda layer: {"y_scale": np.array(1, layer.dtype)},
    "Reshape": lambda _: {"shape": _whole(0, -1)},
    "Resize": lambda layer: {"scales": np.array([1 + (axis > 1) for axis in range(len(layer.shape))], np.float32)},
    "Slice": lambda _: {"starts": _whole(0), "ends": _whole(1)},
    "Tile": lambda layer: {"repeats": _whole(*[1] * len(layer.shape))},
    "TopK": lambda _: {"K": _whole(1)},
    "Unsqueeze": lambda _: {"axes": _whole(0)},
}
