"""ONNX's ops as TFLite's."""

from opscope_engine.errors import FormatError, placed
from opscope_engine.graph import Net
from opscope_engine.ops.tflite.options import DOMAIN


def lowered(net: Net) -> Net:
    for node in net.nodes:
        if node.domain != DOMAIN:
            raise placed(FormatError("TFLite has no such op"), node.name, node.op)
    return net
