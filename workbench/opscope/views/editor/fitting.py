"""Keeps the weights of new layers in step with what they read. Trained weights are only ever replaced on request."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from opscope.views.editor.ports import declaration_of
from opscope.views.editor.starters import (
    Layer,
    Sizes,
    sizes_of,
    starting_attributes,
    starting_inputs,
    takes_starters,
)
from opscope_engine.errors import InvalidError, OpscopeError
from opscope_engine.graph import Net, Node
from opscope_engine.graph.editing import current_analysis
from opscope_engine.graph.initialisers import recipe_for
from opscope_engine.graph.surgery import node_named
from opscope_engine.ops import Declaration
from opscope_engine.tensors import Array, TensorInfo


def source_of(net: Net, node: Node) -> TensorInfo:
    """The shape and dtype of the node's first input."""
    return _first(node.inputs, net.tensors)


def sources_of(net: Net) -> Callable[[str], TensorInfo | None]:
    """`source_of` by a node's name, for the net as it is now."""
    read = {node.name: node.inputs for node in net.nodes}
    tensors = dict(current_analysis(net).tensors)
    return lambda name: _first(read[name], tensors) if name in read else None


def _first(names: Sequence[str], tensors: Mapping[str, TensorInfo]) -> TensorInfo:
    info = tensors.get(names[0] if names else "", TensorInfo())
    return TensorInfo(info.shape, info.dtype)


def weight_of(net: Net, node: Node) -> Array | None:
    return net.constants.get(node.inputs[1]) if len(node.inputs) > 1 else None


def constants_for(
    declaration: Declaration, name: str, attrs: Mapping[str, object], source: TensorInfo, sizes: Sizes
) -> dict[int, Array]:
    if source.shape is None or source.dtype is None or source.dtype.kind not in "fiu":
        return {}
    # Layers of one shape must not start alike.
    seed = zlib.crc32(name.encode(errors="replace")) % 1000
    return starting_inputs(declaration, Layer(declaration.op, attrs, source.shape, source.dtype, sizes, seed))


def refit(net: Net, name: str, sizes: Sizes | None = None) -> None:
    """New weights for a node, of the shapes that its input and attributes ask for. Wired slots stay as they are."""
    node = node_named(net, name)
    declaration = declaration_of(current_analysis(net), node)
    sizes = sizes or sizes_of(node, weight_of(net, node))
    constants = constants_for(declaration, name, node.attrs, source_of(net, node), sizes) if declaration else {}
    if not constants:
        raise InvalidError("connect its first input to a tensor whose channels are known: the weights follow from that")
    is_new = not any(node.inputs[1:])
    readers = [tensor for other in net.nodes for tensor in other.inputs]
    changed = {}
    for slot, array in constants.items():
        tensor = node.inputs[slot] if slot < len(node.inputs) else ""
        if tensor in net.constants and readers.count(tensor) == 1:
            changed[tensor] = array
        elif tensor in net.constants or (
            not tensor and declaration and (is_new or not declaration.inputs[slot].optional)
        ):
            net.connect(name, slot, array, check=False)
    if changed:
        net.set_constants(changed)


def follow_sources(net: Net, before: Callable[[str], TensorInfo | None]) -> None:
    """Fit each node that no longer works since its first input changed. `before` is what `sources_of` gave."""
    for node in net.nodes if current_analysis(net).problems else ():
        if node.name in current_analysis(net).problems and (former := before(node.name)):
            source = source_of(net, node)
            if source != former and source.shape is not None:
                _follow_rank(net, node, former, source)
                fit_if_untrained(net, node.name)


def fit_if_untrained(net: Net, name: str) -> None:
    node = node_named(net, name)
    if name not in current_analysis(net).problems or not takes_starters(node):
        return
    given = [net.constants.get(tensor) for tensor in node.inputs[1:] if tensor]
    if all(array is not None and _is_untrained(array) for array in given):
        with suppress(OpscopeError):
            refit(net, name)


def _follow_rank(net: Net, node: Node, before: TensorInfo, now: TensorInfo) -> None:
    if declaration := declaration_of(current_analysis(net), node):
        old, new = starting_attributes(declaration, before), starting_attributes(declaration, now)
        if changed := {key: value for key, value in new.items() if value != old[key] == node.attrs.get(key)}:
            net.set_attrs(node.name, check=False, **changed)


def _is_untrained(array: Array) -> bool:
    return array.dtype.kind == "f" and (not array.any() or bool(np.all(array == 1)) or recipe_for(array) is not None)
