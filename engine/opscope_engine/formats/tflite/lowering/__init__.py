"""ONNX's ops as TFLite's, so that a net from the canvas can be saved. Inputs and outputs keep their layout."""

from opscope_engine.formats.lowering.driver import lower
from opscope_engine.formats.tflite.lowering import elementwise, movement, products, windows  # noqa: F401
from opscope_engine.formats.tflite.lowering.builder import TfliteBuilder
from opscope_engine.graph import Net
from opscope_engine.ops.tflite.options import DOMAIN


def lowered(net: Net) -> Net:
    return net if all(node.domain == DOMAIN for node in net.nodes) else lower(TfliteBuilder(net))
