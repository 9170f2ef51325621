"""ONNX's ops as MNN's. Between image ops, tensors stay in NC4HW4."""

from collections.abc import Mapping

from opscope_engine.formats.lowering.driver import lower
from opscope_engine.formats.mnn.lowering import arithmetic, images, movement  # noqa: F401
from opscope_engine.formats.mnn.lowering.builder import MnnBuilder
from opscope_engine.graph import Net


def lowered(net: Net, layouts: Mapping[str, str]) -> tuple[Net, dict[str, str]]:
    """The net in MNN's ops, and its tensors' layouts. Where a tensor leaves the ONNX ops, it has the one given."""
    builder = MnnBuilder(net, layouts)
    return lower(builder), builder.layouts
