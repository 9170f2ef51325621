"""ONNX nodes as their Paddle-Lite counterparts, where they have one. Only ops with a kernel for x86 are used."""

from opscope_engine.formats.lowering.driver import lower
from opscope_engine.formats.paddle.lowering import elementwise, layers, movement  # noqa: F401 - they enter their rules
from opscope_engine.formats.paddle.lowering.builder import PaddleBuilder
from opscope_engine.graph import Net
from opscope_engine.ops.paddle.table import DOMAIN


def lowered(net: Net) -> Net:
    return net if all(node.domain == DOMAIN for node in net.nodes) else lower(PaddleBuilder(net))
