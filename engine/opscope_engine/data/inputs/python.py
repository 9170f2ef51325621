"""The call of `read_input` that gives a feed again."""

from typing import Any

import numpy as np

from opscope_engine.data.inputs.reading import Reading
from opscope_engine.data.inputs.settings import number_text
from opscope_engine.data.inputs.sources import Source
from opscope_engine.tensors import Quantization

_WIDEST = 48
_FEW = 64


def values_text(source: Source) -> str:
    """A few numbers that came from no file, as they could be typed. For any other source it is empty."""
    values = source.content
    if source.title or not isinstance(values, np.ndarray) or values.dtype.kind not in "iuf" or values.size > _FEW:
        return ""
    return repr(values.item() if values.size == 1 else values.tolist()) if np.isfinite(values).all() else ""


def call_text(reading: Reading, path: str | None) -> str:
    """Without a path, the source is its few values, or else a variable of the user's."""
    variable = "picture" if reading.source.kind == "picture" else "source"
    source = repr(path) if path else values_text(reading.source) or variable
    arguments = [source, "net", repr(reading.name)]
    settings = [f"{name}={_literal(value)}" for name, value in reading.given.stated.items()]
    line = f"opscope.read_input({', '.join(arguments + settings)})"
    if len(line) <= _WIDEST:
        return line
    return "opscope.read_input(\n" + "".join(f"    {row},\n" for row in _rows(arguments) + _rows(settings)) + ")"


def _rows(arguments: list[str]) -> list[str]:
    rows: list[str] = []
    for argument in arguments:
        if rows and len(rows[-1]) + len(argument) < _WIDEST:
            rows[-1] += f", {argument}"
        else:
            rows.append(argument)
    return rows


def _literal(value: Any) -> str:
    if isinstance(value, Quantization):
        axis = "" if value.axis is None else f", axis={value.axis}"
        return f"opscope.Quantization({_literal(value.scale)}, {_literal(value.zero_point)}{axis})"
    if isinstance(value, tuple):
        return _literal(value[0]) if len(value) == 1 else f"({', '.join(map(_literal, value))})"
    return number_text(value) if isinstance(value, float) else repr(value)
