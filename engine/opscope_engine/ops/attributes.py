"""Attributes: their canonical form, and their check against a declaration."""

import difflib
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from onnx import helper

from opscope_engine.errors import InvalidError, UnsupportedError
from opscope_engine.flat.schema import Field, Scalar, Vector
from opscope_engine.ops.call import Body
from opscope_engine.tensors import frozen_copy

_TYPES: dict[str, Any] = {"int": Integral, "float": float, "string": str, "tensor": np.ndarray, "graph": Body}
_TYPES["type_proto"] = object  # Only `Optional` has one, which says what it would hold.


@dataclass(frozen=True, eq=False)
class Attribute:
    """`kind` is ONNX's name in lower case: int, float, string, tensor or graph, with an `s` for a list."""

    kind: str
    default: Any = None
    required: bool = False
    help: str = ""
    names_dtype: bool = False
    """Whether the value is ONNX's number for a dtype."""
    is_flag: bool = False
    choices: tuple[str, ...] = ()
    """The names of an enum, which a form offers. The op itself checks the value."""


def attribute_of(default: Any) -> Attribute:
    """An attribute whose default tells its kind. A bool makes a flag."""
    if isinstance(default, bool):
        return Attribute("int", int(default), is_flag=True)
    kinds = {int: "int", float: "float", str: "string"}
    return Attribute(kinds[type(default[0])] + "s" if isinstance(default, tuple) else kinds[type(default)], default)


def attribute_of_field(field: Field) -> Attribute:
    """The attribute that stands for a number, enum, string or vector in a format's schema."""
    kind = field.type
    if isinstance(kind, Vector):
        return Attribute("floats" if isinstance(kind.element, Scalar) and kind.element.dtype.kind == "f" else "ints")
    if not isinstance(kind, Scalar):
        return Attribute("string")
    default = field_value(field, field.default)
    if kind.enum:
        names = tuple(kind.enum.numbers)
        return Attribute("string", default, help=f"One of {', '.join(names)}.", choices=names)
    return attribute_of(bool(default) if kind.dtype.kind == "b" else default)


def field_value(field: Field, value: Any) -> Any:
    """A field's value as an attribute's. An enum's number stays a number only if it has no name."""
    kind = field.type
    if isinstance(kind, Vector):
        return tuple(np.asarray(value).tolist())
    if not isinstance(kind, Scalar) or isinstance(value, str):
        return value
    if kind.dtype.kind == "f":
        return float(np.float32(value))
    return (kind.enum and kind.enum.name_of(value)) or int(value)


def coerce(declared: Mapping[str, Attribute], attrs: Mapping[str, Any]) -> dict[str, Any]:
    """A user's values in canonical form. `None` leaves an attribute out; what fits no kind is left for `complete`."""
    return {name: _coerced(name, declared.get(name), value) for name, value in attrs.items() if value is not None}


def _coerced(name: str, attribute: Attribute | None, value: Any) -> Any:
    kind = attribute.kind if attribute else ""
    if kind.startswith("graph"):
        return value
    if kind == "tensor":
        return _tensor(name, value)
    if attribute and attribute.names_dtype and not isinstance(value, Integral):
        return _dtype_number(name, value)
    if isinstance(value, np.ndarray) and attribute:
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return tuple(_scalar(kind.removesuffix("s"), item) for item in value)
    return _scalar(kind, value)


def _scalar(kind: str, value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    if isinstance(value, Integral | np.bool_):
        value = int(value)
        if kind != "float" or value.bit_length() > 128:
            return value
    if isinstance(value, Real | float):
        with np.errstate(over="ignore"):
            return float(np.float32(float(value)))
    return value


def _tensor(name: str, value: Any) -> Any:
    try:
        return frozen_copy(np.asarray(value))
    except ValueError as error:
        raise InvalidError(f"attribute {name!r} must be an array: {error}") from error


def _dtype_number(name: str, value: Any) -> int:
    try:
        return int(helper.np_dtype_to_tensor_dtype(np.dtype(value)))
    except (TypeError, ValueError, KeyError) as error:
        raise InvalidError(f"attribute {name!r} must be a dtype such as 'float32', not {value!r}") from error


def complete(declared: Mapping[str, Attribute], attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes, checked, with the defaults filled in. One that has no default stays absent."""
    for name, value in attrs.items():
        if name not in declared:
            raise UnsupportedError(f"unknown attribute {name!r}. {_suggestion(name, declared)}")
        kind = declared[name].kind
        if kind.removesuffix("s") not in _TYPES:
            raise UnsupportedError(f"attribute {name!r} is a {kind.replace('_', ' ')}, which opscope does not support")
        if not _fits(kind, value):
            raise InvalidError(f"attribute {name!r} must be {_kind_text(kind)}, not {reprlib.repr(value)}")
        if declared[name].is_flag and value not in (0, 1):
            raise InvalidError(f"attribute {name!r} must be 0 or 1, not {value}")
    completed = dict(attrs)
    for name, attribute in declared.items():
        if name not in attrs and attribute.required:
            raise InvalidError(f"attribute {name!r} is required: give {_kind_text(attribute.kind)}")
        if attribute.default is not None:
            completed.setdefault(name, attribute.default)
    return completed


def _fits(kind: str, value: Any) -> bool:
    if kind.endswith("s"):
        return isinstance(value, tuple) and all(_fits(kind[:-1], item) for item in value)
    return isinstance(value, _TYPES[kind]) and (kind != "int" or -(2**63) <= value < 2**63)


def _kind_text(kind: str) -> str:
    if kind.endswith("s"):
        return f"a list of {kind}"
    return "an int of at most 64 bits" if kind == "int" else f"a {kind}"


def _suggestion(name: str, declared: Mapping[str, Attribute]) -> str:
    if close := difflib.get_close_matches(str(name), declared, n=1, cutoff=0.8):
        return f"Did you mean {close[0]!r}?"
    return f"At this opset the op takes {', '.join(sorted(declared)) or 'none'}."
