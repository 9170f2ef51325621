"""From what a user passes to the builder to what a net holds."""

import operator
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
from onnx import helper

from opscope_engine import ops
from opscope_engine.containers import OPTIONAL, SEQUENCE, dtype_named, element_of, is_container, when_present
from opscope_engine.errors import InvalidError
from opscope_engine.graph.structure import Graph, OpaqueAttribute, parts_of
from opscope_engine.ops.call import Value
from opscope_engine.tensors import Array, Dim, DType, Quantization, Shape, as_array, frozen_copy, shape_text

MAX_OUTPUTS = 10_000


def checked_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not name:
        raise InvalidError(f"the name of {what} must be a string that is not empty, not {name!r}")
    return name


def listed_names(names: Any, argument: str) -> list[Any]:
    """One name, several, or `None` for none."""
    if names is not None and not isinstance(names, Iterable):
        raise InvalidError(f"{argument} takes a list of names, not {names!r}")
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def checked_shape(shape: Any) -> Shape | None:
    if shape is None:
        return None
    if isinstance(shape, str | bytes | Set | Mapping) or not isinstance(shape, Iterable):
        raise InvalidError(f"a shape is a sequence of sizes, such as (1, 3, 'height', 'width'), not {shape!r}")
    return tuple(map(_checked_dim, shape))


def _checked_dim(dim: Any) -> Dim:
    if dim is None:
        return None
    if isinstance(dim, str) and dim:
        # A formula taken from another tensor becomes a plain symbol, as it would in a file.
        return "".join(dim)
    if isinstance(dim, int | np.integer) and 0 <= dim < 2**63:
        return operator.index(dim)
    raise InvalidError(f"a size is a whole number from 0 up, a name such as 'batch', or None; {dim!r} is none of these")


def checked_dtype(dtype: Any) -> DType | None:
    if dtype is None:
        return None
    try:
        is_text = isinstance(dtype, str) and dtype.startswith((OPTIONAL, SEQUENCE))
        checked: DType = dtype_named(dtype) if is_text else np.dtype(dtype)
        element = element_of(SEQUENCE, when_present(checked))
        helper.np_dtype_to_tensor_dtype(when_present(checked) if element is None else element)
    except (TypeError, ValueError, KeyError):
        raise InvalidError(f"{dtype!r} is no dtype of a tensor; try 'float32', 'int64', 'uint8' or 'bool'") from None
    return np.dtype(object) if checked.kind == "U" else checked


def checked_binding_id(binding_id: Any) -> int | None:
    if binding_id is None:
        return None
    if not isinstance(binding_id, int | np.integer) or not -(2**31) <= binding_id < 2**31:
        raise InvalidError(f"a binding id is a whole number of at most 32 bits, not {binding_id!r}")
    return int(binding_id)


def checked_quantization(quantization: Any, shape: Shape | None) -> Quantization | None:
    if quantization is None:
        return None
    if not isinstance(quantization, Quantization):
        raise InvalidError(f"quantization= takes an opscope.Quantization, not {quantization!r}")
    count, axis = len(quantization.scale), quantization.axis
    if len(quantization.zero_point) != count or (axis is None and count != 1) or not count:
        raise InvalidError("a quantisation has one scale and zero point, or an axis and a pair for each index along it")
    if axis is not None and shape is not None:
        fits = -len(shape) <= axis < len(shape) and (count in (1, shape[axis]) or not isinstance(shape[axis], int))
        if not fits:
            raise InvalidError(f"{count} scales along axis {axis} do not fit the shape {shape_text(shape)}")
    return quantization


def checked_attribute(name: str, value: Any) -> Any:
    """What no format could store is refused even where a faulty node is allowed."""
    items = value if isinstance(value, tuple) else (value,)
    kinds = [kind for kind in (int, float, str, np.ndarray) if all(isinstance(item, kind) for item in items)]
    if not kinds and not isinstance(value, Graph | OpaqueAttribute):
        raise InvalidError(f"attribute {name!r} must be a number, a string, an array, a list of one of those, or a Net")
    if kinds == [int] and not all(-(2**63) <= item < 2**63 for item in items):
        raise InvalidError(f"attribute {name!r} does not fit 64 bits")
    if kinds == [np.ndarray]:
        return tuple(map(constant_array, value)) if isinstance(value, tuple) else constant_array(value)
    return value


def constant_array(value: Any, dtype: DType | None = None) -> Array:
    """An array keeps its dtype. Python numbers take `dtype`, and otherwise float32, int64 or bool."""
    array = frozen_copy(as_array(value, dtype))
    if is_container(checked_dtype(array.dtype)):
        raise InvalidError("a constant must be a tensor, not a sequence")
    return array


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
    for name in ("num_splits", "num"):
        if name in declaration.attributes and isinstance(
            count := attrs.get(name, declaration.attributes[name].default), int
        ):
            return count
    sizes = inputs[1] if len(inputs) > 1 else None
    if sizes and sizes.shape and isinstance(sizes.shape[0], int):
        return sizes.shape[0]
    if isinstance(attrs.get("split"), tuple):
        return len(attrs["split"])
    if isinstance(attrs.get("num_outputs"), int):
        return int(attrs["num_outputs"])
    raise InvalidError("say how many outputs it has, with outputs=")
