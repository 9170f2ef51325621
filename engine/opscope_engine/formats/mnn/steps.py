"""The newer int8 form: plain ops, between float tensors that the net's `extraTensorDescribe` gives a scale."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from opscope_engine.formats.mnn.passthrough import DOMAIN, Fields
from opscope_engine.graph.structure import Node, Parts
from opscope_engine.ops.mnn.table import INT8_OPS
from opscope_engine.tensors import Quantization

HANDING_ON = (
    *("ConvertTensor", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "ExpandDims", "Permute", "Transpose", "Identity"),
    *("Concat", "Pack", "Unpack", "Slice", "SliceTf", "StridedSlice", "ReLU", "ReLU6", "Pooling", "Interp"),
)
_GIVING_INT8 = ("FloatToInt8", "ConvInt8", "DepthwiseConvInt8")
_PASSES = 3


def quantization_of(info: Fields) -> Quantization | None:
    scale, zero = info.get("scale", 0.0), info.get("zero", 0.0)
    is_usable = info.get("type") == "DT_INT8" and 0 < scale < math.inf and abs(zero) <= 255
    return Quantization(scale, round(zero)) if is_usable else None


def _links(nodes: Sequence[Node]) -> list[tuple[Sequence[str], Sequence[str]]]:
    """The data inputs and the outputs of the ops that can share one scale. Those of the older form have their own."""
    links: list[tuple[Sequence[str], Sequence[str]]] = []
    whole: set[str] = set()
    for node in nodes:
        data = node.inputs if node.op in ("Concat", "Pack") else node.inputs[:1]
        hands_on = node.domain == DOMAIN and node.op in HANDING_ON
        if node.op in _GIVING_INT8 or (hands_on and whole.intersection(data)):
            whole.update(node.outputs)
        elif hands_on:
            links.append((data, node.outputs))
    return links


def handed_on(nodes: Sequence[Node], stated: Mapping[str, Fields]) -> dict[str, Fields]:
    """MNN gives a tensor without a scale that of its neighbour: the one before it, or else the one after it."""
    infos, links = dict(stated), _links(nodes)
    backward = [(outputs, data) for data, outputs in reversed(links)]
    for sources, targets in (links + backward) * _PASSES:
        if len(sources) == 1 and quantization_of(infos.get(sources[0], {})):
            infos |= {name: infos[sources[0]] for name in targets if name and not infos.get(name)}
    return infos


def int8_range(node: Node, is_packed: bool, infos: Mapping[str, Fields]) -> dict[str, tuple[int, int]]:
    """The node's attribute, if MNN runs it in int8. `infos` are the tensors' `quantInfo` tables."""
    data = node.inputs if node.op == "BinaryOp" else node.inputs[:1]
    if node.domain != DOMAIN or node.op not in INT8_OPS or ("Convolution" in node.op and not is_packed):
        return {}
    around = [quantization_of(infos.get(name, {})) for name in (*data, *node.outputs[:1])]
    if not node.outputs or not all(around) or (node.op == "Pooling" and around[0] != around[-1]):
        return {}
    limits = np.nan_to_num([infos[node.outputs[0]].get("min", -128), infos[node.outputs[0]].get("max", 127)])
    lowest, highest = np.clip(limits, -128, 127).astype(int).tolist()
    return {"int8Range": (lowest, highest)}


def quant_infos(parts: Parts, kept: Mapping[str, Fields]) -> dict[str, Fields]:
    """The tables to write. Another quantised tensor gets none, since MNN would then compute otherwise."""
    limits: dict[str, Fields] = {name: {} for name in kept}
    for node in parts.nodes:
        if len(steps := node.attrs.get("int8Range", ())) == 2:
            limits |= {name: {} for name in node.inputs if name not in limits}
            limits |= {name: {"min": steps[0], "max": steps[1]} for name in node.outputs}
    infos = {}
    for name, stated in limits.items():
        old, quantization = kept.get(name, {}), stated_quantization(parts, name)
        if quantization == quantization_of(old):
            infos[name] = old | stated
        elif quantization and len(quantization.scale) == 1:
            scale, zero = float(np.float32(quantization.scale[0])), quantization.zero_point[0]
            infos[name] = old | stated | {"scale": scale, "zero": zero, "type": "DT_INT8"}
    return {name: info for name, info in infos.items() if "scale" in info or (info and name in kept)}


def stated_quantization(parts: Parts, name: str) -> Quantization | None:
    info = parts.inputs.get(name) or parts.declared.get(name)
    return info.quantization if info else None
