"""A local function's body, as one node calls it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, UnsupportedError
from opscope_engine.graph.structure import (
    AttributeReference,
    Function,
    Graph,
    Node,
    copied,
    parts_of,
    renamed,
    with_subgraphs,
)
from opscope_engine.tensors import Array, frozen_copy

_CONSTANT_DTYPES = {
    "value": None,
    "sparse_value": None,
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_string": object,
    "value_strings": object,
}


def constant_of(node: Node) -> Array | None:
    """The tensor that a well-formed `Constant` node stands for."""
    if (node.domain, node.op) != ("", "Constant") or node.inputs or len(node.attrs) != 1:
        return None
    [(attribute, value)] = node.attrs.items()
    if len(node.outputs) != 1 or not node.outputs[0] or attribute not in _CONSTANT_DTYPES:
        return None
    dtype = _CONSTANT_DTYPES[attribute]
    if dtype is None:
        return value if isinstance(value, np.ndarray) else None
    kind = {np.float32: float, np.int64: int, object: str}[dtype]
    if not all(isinstance(item, kind) for item in (value if isinstance(value, tuple) else (value,))):
        return None
    return frozen_copy(np.array(value, dtype))


def instantiate(function: Function, node: Node) -> Graph:
    """The body with the node's attributes filled in. Its inputs are the connected inputs of the node, in order."""
    parts = parts_of(function.body)
    for side, given, most in (("inputs", node.inputs, parts.inputs), ("outputs", node.outputs, parts.outputs)):
        if len(given) > len(most):
            raise InvalidError(f"it has {len(given)} {side}, but its function has {len(most)}")
    for name in node.attrs:
        if name not in function.attributes:
            raise UnsupportedError(f"its function has no attribute {name!r}")

    connected = {formal for formal, actual in zip(parts.inputs, node.inputs, strict=False) if actual}
    body = copied(
        function.body,
        inputs={name: info for name, info in parts.inputs.items() if name in connected},
        outputs=parts.outputs[: len(node.outputs)],
    )
    body = renamed(body, {name: "" for name in parts.inputs if name not in connected})
    return _with_attributes(body, {**function.attributes, **node.attrs})


def _with_attributes(body: Graph, values: Mapping[str, Any]) -> Graph:
    def resolve(value: Any) -> Any:
        return values.get(value.name) if isinstance(value, AttributeReference) else value

    nodes, constants = [], dict(body.constants)
    for node in body.nodes:
        node = with_subgraphs(node, lambda inner: _with_attributes(inner, values))
        attrs = {name: resolve(value) for name, value in node.attrs.items()}
        node = replace(node, attrs={name: value for name, value in attrs.items() if value is not None})
        if (constant := constant_of(node)) is None:
            nodes.append(node)
        else:
            constants[node.outputs[0]] = constant
    return copied(body, nodes=nodes, constants=constants)
