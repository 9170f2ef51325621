"""A quantised op of another format works only once its output has a scale, so a new one starts with its input's."""

from collections.abc import Callable, Mapping

from opscope_engine.graph.structure import Node
from opscope_engine.ops import FORMAT_DOMAINS
from opscope_engine.tensors import TensorInfo


def heirs(node: Node, source: TensorInfo, tensors: Callable[[], Mapping[str, TensorInfo]]) -> list[str]:
    """The tensors around a new node that take the scale of `source`, on which it was put."""
    if node.domain not in FORMAT_DOMAINS or source.quantization is None or len(source.quantization.scale) != 1:
        return []
    if source.dtype is None or source.dtype.kind not in "iu":
        return []
    known = tensors()
    # Before an output of the net, it is the node's input that is the new tensor.
    around = {name: known[name] for name in (*node.inputs[:1], *node.outputs) if name}
    unscaled = {name: info.dtype for name, info in around.items() if info.quantization is None}
    return [name for name, dtype in unscaled.items() if dtype is None or dtype == source.dtype]
