"""From what a user passes to the builder to what a net holds."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper

from opscope_engine import ops
from opscope_engine.errors import InvalidError
from opscope_engine.graph.structure import Graph, parts_of
from opscope_engine.ops.call import Value
from opscope_engine.tensors import Array, Dim, DType, Shape, as_array, frozen_copy


def checked_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not name:
        raise InvalidError(f"the name of {what} must be a string that is not empty, not {name!r}")
    return name


def checked_shape(shape: Any) -> Shape | None:
    if shape is None:
        return None
    if isinstance(shape, str) or not isinstance(shape, Iterable):
        raise InvalidError(f"a shape is a sequence of sizes, such as (1, 3, 'height', 'width'), not {shape!r}")
    return tuple(map(_checked_dim, shape))


def _checked_dim(dim: Any) -> Dim:
    if dim is None or (isinstance(dim, str) and dim):
        return dim
    if isinstance(dim, int | np.integer) and 0 <= dim < 2**63:
        return operator.index(dim)
    raise InvalidError(f"a size is a whole number from 0 up, a name such as 'batch', or None; {dim!r} is none of these")


def checked_dtype(dtype: Any) -> DType:
    try:
        checked: DType = np.dtype(dtype)
        helper.np_dtype_to_tensor_dtype(checked)
    except (TypeError, ValueError, KeyError):
        raise InvalidError(f"{dtype!r} is no dtype of a tensor; try 'float32', 'int64', 'uint8' or 'bool'") from None
    return np.dtype(object) if checked.kind == "U" else checked


def constant_array(value: Any, dtype: DType | None = None) -> Array:
    """An array keeps its dtype. Python numbers take `dtype`, and otherwise float32, int64 or bool."""
    array = frozen_copy(as_array(value, dtype))
    checked_dtype(array.dtype)
    return array


def literal_dtype(declaration: ops.Declaration, position: int, known: Sequence[Value | None]) -> DType | None:
    """The dtype that the op asks of a Python number in this slot: its siblings', or the only one allowed."""

    def slot(index: int) -> Any:
        return declaration.inputs[min(index, len(declaration.inputs) - 1)]

    if not declaration.inputs:
        return None
    for index, value in enumerate(known):
        if value and value.dtype is not None and slot(index).type_name == slot(position).type_name:
            return value.dtype
    allowed = list(slot(position).dtypes)
    return allowed[0] if len(allowed) == 1 else None


def usual_output_count(
    op: str, declaration: ops.Declaration, attrs: Mapping[str, Any], inputs: Sequence[Value | None]
) -> int:
    """The op's required outputs or, where their number is open, as many as the node's arguments imply."""
    if not any(slot.variadic for slot in declaration.outputs):
        return max(1, sum(not slot.optional for slot in declaration.outputs))
    for body in attrs.values():
        if isinstance(body, Graph):
            # A loop body's first output is its condition, which the loop does not pass on.
            return len(parts_of(body).outputs) - (op == "Loop")
    sizes = inputs[1] if len(inputs) > 1 else None
    if sizes and sizes.shape and isinstance(sizes.shape[0], int):
        return sizes.shape[0]
    if isinstance(attrs.get("split"), tuple):
        return len(attrs["split"])
    if isinstance(attrs.get("num_outputs"), int):
        return int(attrs["num_outputs"])
    raise InvalidError("say how many outputs it has, with outputs=")
