"""What MNN tracks for each tensor, and no op states: its layout, and whether it is held as int8.

An expansion sees only its own node. So where these change what an op does, the node has an attribute that says so:
`inputFormat`, a `ConvertTensor`'s `source`, or `int8Range`. A save must arrive at the same ones.
"""

import json
from collections.abc import Mapping

from opscope_engine.errors import FormatError
from opscope_engine.formats.mnn.passthrough import DOMAIN, LAYOUTS
from opscope_engine.graph.structure import Node, Parts, parts_of, subgraphs
from opscope_engine.ops.mnn.table import IMAGE_OPS

PLAIN, GROUPED, CHANNELS_LAST = "NCHW", "NC4HW4", "NHWC"

_ONLY_GROUPED = ("PReLU", "Scale", "Pooling3D", "GridSample")
"""MNN converts the input of its other image ops itself."""


def output_layout(node: Node, layouts: Mapping[str, str], parts: Parts) -> str:
    if node.domain == DOMAIN and node.op == "Im2Col":
        return PLAIN
    if node.domain == DOMAIN and node.op == "ConvertTensor":
        return str(node.attrs.get("dest", PLAIN))
    if node.domain == DOMAIN and node.op == "Shape":
        return str(node.attrs.get("defaultDimentionFormat", CHANNELS_LAST))
    sources = node.inputs[1:2] if node.op in ("Select", "Fill") else node.inputs[:1]
    if node.op == "BinaryOp" or node.domain != DOMAIN:
        # MNN goes by the input of higher rank, which is a constant only if that is an image itself.
        sources = tuple(name for name in node.inputs if name not in parts.constants or parts.constants[name].ndim > 3)
    return next((layouts[name] for name in (*sources, *node.inputs) if name in layouts), PLAIN)


def remembered(parts: Parts) -> dict[str, str]:
    """The layouts that tensors had in their file."""
    try:
        return {name: str(layout) for name, layout in json.loads(parts.extras.get(LAYOUTS, "{}")).items()}
    except (ValueError, AttributeError, RecursionError) as error:
        raise FormatError(f"what was kept of its MNN file is damaged: {error}") from None


def propagated(parts: Parts, given: Mapping[str, str]) -> dict[str, str]:
    """The layout of every tensor, from those of the inputs and constants."""
    layouts = dict(given)
    for node in parts.nodes:
        layouts |= dict.fromkeys(node.outputs, output_layout(node, layouts, parts))
        for body in subgraphs(node).values():
            # A loop's body gives its condition first.
            inner, results = remembered(parts_of(body)), reversed(parts_of(body).outputs)
            layouts |= {
                name: inner.get(result, PLAIN) for name, result in zip(node.outputs[::-1], results, strict=False)
            }
    layouts.pop("", None)
    return layouts


def layout_attrs(node: Node, layouts: Mapping[str, str]) -> dict[str, str]:
    """What the node must say of its first input's layout. For most nodes that is nothing."""
    layout = layouts.get(node.inputs[0]) if node.inputs and node.domain == DOMAIN else None
    if node.op == "ConvertTensor" and layout:
        is_right = (node.attrs.get("source") == CHANNELS_LAST) == (layout == CHANNELS_LAST)
        return {} if is_right else {"source": layout}
    matters = CHANNELS_LAST if node.op in IMAGE_OPS else GROUPED if _reads_grouped_otherwise(node) else None
    return {"inputFormat": layout} if layout and layout == matters else {}


def _reads_grouped_otherwise(node: Node) -> bool:
    if node.op == "Shape":
        return bool(node.attrs.get("defaultDimentionFormat", CHANNELS_LAST) == CHANNELS_LAST)
    return node.op in ("ArgMax", "ArgMin") or (node.op == "Reshape" and node.attrs.get("dimType") == CHANNELS_LAST)


def agrees(node: Node, layouts: Mapping[str, str], in_file: Mapping[str, str]) -> bool:
    """Whether MNN would run the node as opscope does. A node may keep the layout that it had `in_file`."""
    layout = layouts.get(node.inputs[0]) if node.inputs and node.domain == DOMAIN else None
    if layout is None:
        return True
    is_as_it_was = node._extras and layout in map(in_file.get, (node.inputs[0], *node.outputs))
    if node.op in _ONLY_GROUPED and layout != GROUPED and not is_as_it_was:
        return False
    stated = {**layouts, node.inputs[0]: node.attrs.get("inputFormat", layout if node.op == "ConvertTensor" else PLAIN)}
    needed = layout_attrs(node, layouts)
    return "source" not in needed and needed == layout_attrs(node, stated)


def demanded(parts: Parts) -> dict[str, str]:
    """For tensors whose layout was never stated: the one that their readers count on."""
    wishes: dict[str, str] = {}
    for node in reversed(parts.nodes):
        own = node.attrs.get("source" if node.op == "ConvertTensor" else "inputFormat")
        if node.domain == DOMAIN and (own or node.op in IMAGE_OPS or node.op == "ConvertTensor"):
            wishes |= dict.fromkeys(node.inputs[:1], str(own or (PLAIN if node.op == "ConvertTensor" else GROUPED)))
        elif node.op != "Shape" and (wish := next((wishes[name] for name in node.outputs if name in wishes), None)):
            wishes |= {name: wish for name in node.inputs if name not in wishes and name not in parts.constants}
    return wishes
