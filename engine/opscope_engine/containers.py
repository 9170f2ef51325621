"""ONNX's sequences and optionals, as arrays of dtypes of their own, so that they pass through a run as tensors do.

A sequence is a 1-D array whose one field holds its tensors. Before a run, its shape is its length, and then the shape
that its tensors share, if that is known. An optional is its value, or else `NOTHING`: only a declared type says more.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from opscope_engine.tensors import Array, DType, dtype_text

SEQUENCE, OPTIONAL = "sequence of ", "optional "


def _named(name: str) -> DType:
    return np.dtype([(name, object)])


NOTHING: Array = np.zeros((), _named("empty optional"))
NOTHING.flags.writeable = False


def container_of(kind: str, element: DType) -> DType:
    """`kind` is `SEQUENCE` or `OPTIONAL`."""
    return _named(kind + ("string" if element.kind == "O" else dtype_text(element)))


def is_container(dtype: DType | None) -> bool:
    return dtype is not None and dtype.names is not None and dtype.hasobject


def element_of(kind: str, dtype: DType | None) -> DType | None:
    """`None` unless `dtype` is a container of this kind."""
    if dtype is None or not is_container(dtype) or not dtype_text(dtype).startswith(kind):
        return None
    return dtype_named(dtype_text(dtype).removeprefix(kind))


def dtype_named(name: str) -> DType:
    """The reverse of `dtype_text`."""
    for kind in (OPTIONAL, SEQUENCE):
        if name.startswith(kind):
            return container_of(kind, dtype_named(name.removeprefix(kind)))
    return np.dtype(object if name == "string" else name)


def is_sequence(dtype: DType | None) -> bool:
    return element_of(SEQUENCE, dtype) is not None


def is_nothing(dtype: DType | None) -> bool:
    return dtype is not None and dtype == NOTHING.dtype


def when_present(dtype: DType | None) -> DType | None:
    """That of an optional's value, and any other as it is."""
    element = element_of(OPTIONAL, dtype)
    return dtype if element is None else element


def sequence(tensors: Iterable[Array], element: DType) -> Array:
    held = list(tensors)
    array = np.empty(len(held), container_of(SEQUENCE, element))
    field = array[dtype_text(array.dtype)]
    for position, tensor in enumerate(held):
        tensor.flags.writeable = False
        field[position] = tensor
    array.flags.writeable = False
    return array


def tensors_in(array: Array) -> list[Array]:
    """Those of a sequence. An empty optional has none, and a tensor is its own one."""
    if is_container(array.dtype):
        return array[dtype_text(array.dtype)].tolist() if array.ndim else []
    return [array]


def as_given(array: Array, own: Callable[[Array], Array] = lambda tensor: tensor) -> Any:
    """As users get it, and as ONNX Runtime gives it: a sequence is a list, and an empty optional `None`."""
    if not is_container(array.dtype):
        return own(array)
    return list(map(own, tensors_in(array))) if array.ndim else None


def spread(values: Mapping[str, Any]) -> dict[str, Array]:
    """Tensors alone, from a run's values in either form. Those of a sequence go by `name[0]`, `name[1]` and so on."""
    tensors = {}
    for name, value in values.items():
        given = as_given(value) if isinstance(value, np.ndarray) else value
        if isinstance(given, list):
            tensors.update({f"{name}[{at}]": tensor for at, tensor in enumerate(given)})
        elif given is not None:
            tensors[name] = given
    return tensors


def joined(array: Array) -> Array:
    """All the elements of a container in one vector. A tensor stays as it is."""
    if not is_container(array.dtype):
        return array
    tensors = [tensor.ravel() for tensor in tensors_in(array)]
    return np.concatenate(tensors) if tensors else np.empty(0, element_of(SEQUENCE, array.dtype))
