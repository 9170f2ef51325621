"""ONNX ops as Arm NN layers, so that a net from the canvas can be saved."""

from collections.abc import Sequence

from opscope_engine.formats.armnn.lowering import arithmetic, movement, products, windows  # noqa: F401
from opscope_engine.formats.armnn.lowering.builder import ArmnnBuilder
from opscope_engine.formats.lowering.driver import lower
from opscope_engine.graph import Net, Node
from opscope_engine.graph.structure import parts_of
from opscope_engine.ops.armnn.table import DOMAIN


def lowered(net: Net, foreign: Sequence[Node]) -> Net:
    """The net with layers in the place of the `foreign` nodes."""
    stays_onnx = any(not node.domain for node in set(net.nodes).difference(foreign))
    opsets = {"": parts_of(net).opsets[""], DOMAIN: 1} if stays_onnx else {DOMAIN: 1}
    return lower(ArmnnBuilder(net, overridable=[], functions={}, opsets=opsets), foreign)
