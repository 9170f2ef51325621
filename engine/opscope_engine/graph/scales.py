"""Keeps the scales of a TFLite or Arm NN net right through an edit, and finds those that are not.

These formats state scales on tensors, and their runtimes trust them. Some ops fix their output's scale, some pass
stored values on as they are, and a bias is added to sums whose scale is the input's times the weight's.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opscope_engine.errors import FormatError, placed
from opscope_engine.graph.inference import Analysis
from opscope_engine.graph.structure import Graph, Node, parts_of, stated_info
from opscope_engine.tensors import DType, Quantization, TensorInfo, frozen_copy

SCALED_DOMAINS = ("tflite", "armnn")

_UNIT = {"int8": Quantization(2**-8, -128), "uint8": Quantization(2**-8, 0), "int16": Quantization(2**-15, 0)}
_SIGNED_UNIT = {"int8": Quantization(2**-7, 0), "uint8": Quantization(2**-7, 128), "int16": Quantization(2**-15, 0)}
_FIXED = {
    "SOFTMAX": _UNIT,
    "LOGISTIC": _UNIT,
    "TANH": _SIGNED_UNIT,
    "L2_NORMALIZATION": _SIGNED_UNIT,
    "LOG_SOFTMAX": {"int8": Quantization(2**-4, 127), "uint8": Quantization(2**-4, 255)},
    "Softmax": _UNIT,
}
"""The output's scale, by op and dtype. The two formats share no op name."""

_KEEPING = frozenset(
    """
    AVERAGE_POOL_2D BATCH_TO_SPACE_ND BROADCAST_TO DEPTH_TO_SPACE EXPAND_DIMS GATHER GATHER_ND MAX_POOL_2D MIRROR_PAD
    PAD PADV2 REDUCE_MAX REDUCE_MIN RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SLICE SPACE_TO_BATCH_ND
    SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TILE TRANSPOSE UNPACK
    Pad Permute Reshape Slice Splitter StridedSlice Transpose
    """.split()  # noqa: SIM905
)
_JOINING = frozenset(("CONCATENATION", "PACK", "MAXIMUM", "MINIMUM"))
"""As those above, for several inputs. Only CONCATENATION of uint8 rescales them."""

_BIASED = (
    *("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"),
    *("Convolution2d", "DepthwiseConvolution2d", "FullyConnected"),
)
_SOURCE_SLOTS = {"SPLIT": 1, "TRANSPOSE_CONV": 2}
_BIAS_SLACK = 0.02
"""LiteRT lets a bias's scale be off by this much of the output's."""


def follow(before: Graph, after: Analysis) -> bool:
    """Set the scales around each node that is new since `before`, or reads another scale. Says whether any changed.

    It changes the parts of `after.net` in place, which outdates `after`.
    """
    graph, changed = after.net, False
    parts, former = parts_of(graph), {node.name: node for node in before.nodes}
    for node in parts.nodes:
        if node.domain not in SCALED_DOMAINS:
            continue
        old = former.get(node.name)
        if old and old.op == node.op and _scales_read(before, old) == _scales_read(graph, node):
            continue
        for name, quantization in _due(after, node, old, before).items():
            if (stated := stated_info(graph, name)).quantization != quantization:
                dtype = stated.dtype if quantization else None
                parts.declared[name], changed = replace(stated, dtype=dtype, quantization=quantization), True
        changed |= _rescale_bias(graph, node)
    return changed


def first_scales(analysis: Analysis, node: Node) -> dict[str, Quantization | None]:
    """For the outputs of a node that has just been added."""
    return _due(analysis, node, None, analysis.net) if node.domain in SCALED_DOMAINS else {}


def faults(analysis: Analysis) -> Iterator[tuple[Node, str]]:
    """The nodes whose scales TFLite refuses or ignores, each with the cause."""
    for node in analysis.net.nodes:
        is_judged = node.domain == "tflite" and node.name not in analysis.problems
        if is_judged and (cause := _fault(analysis, node)):
            yield node, cause


def refuse_for_litert(analysis: Analysis) -> None:
    """Raise for a fault with which LiteRT would not load the net. With the others it computes what opscope does."""
    for node, cause in faults(analysis):
        is_unchecked = node.op == "SOFTMAX" and _source(analysis, node).dtype == np.uint8
        bias = _bias(analysis.net, node) if node.op == "FULLY_CONNECTED" else None
        is_checked = node.op in _FIXED or node.op == "CONCATENATION" or (bias is not None and len(bias[2]) == 1)
        if is_checked and not is_unchecked:
            raise placed(FormatError(f"LiteRT would refuse it: {cause}"), node.name, node.op)


def _fault(analysis: Analysis, node: Node) -> str | None:
    graph, given = analysis.net, _source(analysis, node)
    if given.quantization is None or given.dtype is None or not _is_stored(given.dtype):
        return None
    if node.op in _JOINING and (node.op, given.dtype) != ("CONCATENATION", np.uint8):
        for name, other in zip(node.inputs, _scales_read(graph, node), strict=True):
            if not _near(other, given.quantization):
                return (
                    f"TFLite needs one scale on all its inputs, but {node.inputs[0]!r} has {_text(given.quantization)} "
                    f"and {name!r} has {_text(other)}. Put a QUANTIZE on one, with the other's scale"
                )
    elif node.op in _JOINING:
        return None
    required = _required(graph, node, given)
    for name in filter(None, node.outputs):
        made = stated_info(graph, name).quantization
        # A TANH of bytes is a table, which suits any scale.
        is_free = (node.op == "TANH" and given.dtype.itemsize == 1) or analysis.tensors[name].dtype != given.dtype
        if required and not is_free and not _near(made, required):
            return f"TFLite gives its output {_text(required)}, but {name!r} states {_text(made)}"
    made = stated_info(graph, node.outputs[0]).quantization
    if (bias := _bias(graph, node)) and made:
        name, stated, due = bias
        if np.abs(stated - due).max() > _BIAS_SLACK * made.scale[0]:
            return f"TFLite needs the scale of its bias {name!r} to be its input's times its weight's, {due[0]:.6g}"
    return None


def _due(analysis: Analysis, node: Node, old: Node | None, before: Graph) -> dict[str, Quantization | None]:
    """The outputs whose scale is to be set. A calibrated scale stays, since the real values that it covers do."""
    graph, given = analysis.net, _source(analysis, node)
    dtypes = {name: analysis.tensors[name].dtype for name in node.outputs if name}
    is_sound = node.name not in analysis.problems
    unscaled = [name for name, dtype in dtypes.items() if is_sound and dtype is not None and not _is_stored(dtype)]
    if given.quantization is None or given.dtype is None or not _is_stored(given.dtype):
        # Arm NN files may state a scale on a float tensor. That one stays.
        return dict.fromkeys(unscaled) if old and any(_scales_read(before, old)[:1]) and not given.quantization else {}
    due: dict[str, Quantization | None] = dict.fromkeys(unscaled)
    if len(given.quantization.scale) == 1:
        required = _required(graph, node, given)
        is_uncalibrated = old is not None and old.op != node.op and old.op in _FIXED
        for name in dtypes.keys() - due.keys():
            if required and dtypes[name] in (None, given.dtype):
                due[name] = required
            elif is_uncalibrated or stated_info(graph, name).quantization is None:
                due[name] = given.quantization
    return due


def _required(graph: Graph, node: Node, given: TensorInfo) -> Quantization | None:
    if node.op in _FIXED:
        return _FIXED[node.op].get(str(given.dtype))
    is_joined = node.op in _JOINING and all(_near(other, given.quantization) for other in _scales_read(graph, node))
    return given.quantization if is_joined or node.op in _KEEPING else None


def _bias(graph: Graph, node: Node) -> tuple[str, np.ndarray, np.ndarray] | None:
    """A quantised bias's name, its scales, and those of the sums that it is added to."""
    slot = _SOURCE_SLOTS.get(node.op, 0)
    bias_slot = max(slot + 1, 2)
    if node.op not in _BIASED or len(node.inputs) <= bias_slot:
        return None
    name, scales = node.inputs[bias_slot], _scales_read(graph, node)
    given, weight, bias = scales[slot], scales[1], scales[bias_slot]
    if not (given and weight and bias) or name not in graph.constants or graph.constants[name].dtype.kind != "i":
        return None
    stated, due = np.array(bias.scale), np.array(weight.scale) * given.scale[0]
    return (name, stated, due) if {len(stated), len(due)} <= {1, graph.constants[name].size} else None


def _rescale_bias(graph: Graph, node: Node) -> bool:
    """The bias keeps its real values. One that other nodes read too is left to `faults`."""
    if (bias := _bias(graph, node)) is None:
        return False
    name, stated, due = bias
    if np.allclose(stated, due, rtol=1e-5, atol=0) or not due.min() > 0:
        return False
    if sum(name in other.inputs for other in graph.nodes) > 1:
        return False
    parts, stored = parts_of(graph), graph.constants[name]
    steps = np.round(stored.ravel() * stated / due).clip(-(2**31), 2**31 - 1)
    parts.constants[name] = frozen_copy(steps.astype(stored.dtype).reshape(stored.shape))
    scales = Quantization(due.astype(np.float32).tolist(), 0, stored.ndim - 1 if len(due) > 1 else None)
    parts.declared[name] = replace(stated_info(graph, name), quantization=scales)
    return True


def _source(analysis: Analysis, node: Node) -> TensorInfo:
    slot = _SOURCE_SLOTS.get(node.op, 0)
    name = node.inputs[slot] if slot < len(node.inputs) else ""
    known = analysis.tensors.get(name, TensorInfo())
    return replace(known, quantization=stated_info(analysis.net, name).quantization)


def _scales_read(graph: Graph, node: Node) -> list[Quantization | None]:
    return [stated_info(graph, name).quantization for name in node.inputs]


def _is_stored(dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize <= 2


def _near(a: Quantization | None, b: Quantization | None) -> bool:
    if a is None or b is None or a.zero_point != b.zero_point:
        return False
    return a.scale == b.scale or np.array_equal(np.array(a.scale, np.float32), np.array(b.scale, np.float32))


def _text(quantization: Quantization | None) -> str:
    if quantization is None:
        return "no scale"
    return f"the scale {quantization.scale[0]:.8g} and zero point {quantization.zero_point[0]}"
