"""What opscope computes on the int8 tensors of MNN's older form, and MNN itself does not."""

from collections.abc import Iterator

import numpy as np

from opscope_engine.graph.inference import Analysis
from opscope_engine.graph.structure import Node, parts_of

_MAKING_INT8 = ("FloatToInt8", "ConvInt8", "DepthwiseConvInt8")
_WITHOUT_INT8_KERNEL = ("UnaryOp", "ReLU6", "BinaryOp", "Eltwise")
"""On such a tensor MNN 3.6.1 crashes in them, or gives other values."""


def int8_faults(analysis: Analysis) -> Iterator[tuple[Node, str]]:
    """The nodes at fault, each with the cause and the remedy."""
    outputs, stored, signed = parts_of(analysis.net).outputs, set[str](), set[str]()
    for node in analysis.net.nodes:
        if node.domain != "mnn" or node.name in analysis.problems:
            continue
        read = [name for name in node.inputs if name in stored]
        if read or node.op in _MAKING_INT8:
            stored.update(name for name in node.outputs if name and analysis.tensors[name].dtype == np.int8)
            signed.update(node.outputs if _may_be_negative(node, bool(signed.intersection(read))) else ())
        if read and node.op == "Pooling" and node.attrs.get("type", "MAXPOOL") == "MAXPOOL" and read[0] in signed:
            yield node, f"On x86, MNN gets the maximum of {read[0]!r} wrong where signs differ. Pool it as float"
        elif read and node.op in _WITHOUT_INT8_KERNEL:
            yield node, f"MNN cannot compute it on the int8 tensor {read[0]!r}. Put an Int8ToFloat before it"
        elif returned := [name for name in node.outputs if name in stored and name in outputs]:
            yield node, f"On x86, MNN adds 128 to the int8 output {returned[0]!r}. Put an Int8ToFloat after it"


def _may_be_negative(node: Node, reads_negative: bool) -> bool:
    if node.op not in _MAKING_INT8:
        return reads_negative and node.op != "ReLU"
    return not (node.attrs.get("relu") or node.attrs.get("relu6")) or node.attrs.get("outputZeroPoint", 0) < 0
