"""Values as Python expressions. A name from a model only ever appears inside a string literal."""

import base64
import keyword
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope_engine.graph.initialisers import recipe_for
from opscope_engine.tensors import Array, Quantization, dtype_text

_LISTED_UP_TO = 64
_LINE = 110


class Unwritable(Exception):
    """Its message names what the builder has no words for."""


class Code(str):
    """An expression that is already source."""


def text(value: str) -> str:
    quoted = str.__repr__(value)
    return quoted if "'" in value or '"' in value else f'"{quoted[1:-1]}"'


def encoded(data: bytes) -> str:
    return f'b64decode("{base64.b64encode(data).decode()}")'


@dataclass(frozen=True)
class Literals:
    elide: bool

    def call(self, function: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> str:
        plain = {name: value for name, value in keywords.items() if _is_plain_name(name)}
        odd = {name: value for name, value in keywords.items() if name not in plain}
        parts = [*map(self.of, arguments), *(f"{name}={self.of(value)}" for name, value in plain.items())]
        parts += [f"**{self.of(odd)}"] if odd else []
        line = f"{function}({', '.join(parts)})"
        return line if len(line) <= _LINE else "\n    ".join([f"{function}(", *(f"{part}," for part in parts)]) + "\n)"

    def of(self, value: Any) -> str:
        match value:
            case Code():
                return value
            case str():
                return text(value)
            case np.ndarray():
                return self._array(value)
            case np.generic():
                return f"{self._array(np.asarray(value))}[()]"
            case float():
                return (
                    repr(value)
                    if math.isfinite(value)
                    else f'float("{"-" * (math.copysign(1, value) < 0)}{abs(value)}")'
                )
            case None | bool() | int() | bytes():
                return repr(value)
            case tuple():
                return "(" + ", ".join(map(self.of, value)) + ("," if len(value) == 1 else "") + ")"
            case list():
                return "[" + ", ".join(map(self.of, value)) + "]"
            case dict():
                return "{" + ", ".join(f"{self.of(key)}: {self.of(item)}" for key, item in value.items()) + "}"
            case np.dtype() | type():
                return text(dtype_text(np.dtype(value)) if np.dtype(value).kind != "U" else "object")
            case Quantization(scale=(scale,), zero_point=(zero,), axis=None):
                return f"opscope.Quantization({self.of(scale)}, {zero})"
            case Quantization():
                return f"opscope.Quantization({self.of(value.scale)}, {self.of(value.zero_point)}, axis={value.axis})"
        if value is ...:
            return "..."
        raise Unwritable(f"a value of the type {type(value).__name__}")

    def _array(self, array: Array) -> str:
        if array.dtype.kind in "OU":
            return f"np.array({self.of(array.ravel().tolist())}, object).reshape({array.shape})"
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        dtype = text(array.dtype.name)
        if array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1:
            if recipe := recipe_for(array):
                return recipe
            bits = array.reshape(-1).view(f"u{array.itemsize}")
            if array.size != 1 and not bits.any():
                return f"np.zeros({array.shape}, {dtype})"
            if array.size > 4 and bits.min() == bits.max() and (value := _shortest(array.reshape(-1)[:1])):
                return f"np.full({array.shape}, {self.of(value[0])}, {dtype})"
            if array.size <= _LISTED_UP_TO and (values := _shortest(array.reshape(-1))):
                return f"np.array({self.of(np.array(values, object).reshape(array.shape).tolist())}, {dtype})"
        data = "..." if self.elide else encoded(array.tobytes())
        return f"np.frombuffer({data}, {dtype}).reshape({array.shape})"


def _shortest(values: Array) -> list[Any] | None:
    """Python numbers with few digits that turn back into the same bits; there are none for an unusual NaN."""
    numbers = [float(str(value)) for value in values] if values.dtype.kind == "f" else values.tolist()
    return numbers if np.array(numbers, values.dtype).tobytes() == values.tobytes() else None


def _is_plain_name(name: str) -> bool:
    # Python would normalise other letters in an identifier.
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and name != "__debug__"
