"""The call of `read_input` that gives a feed again."""

from typing import Any

from opscope_engine.formats.inputs.reading import Reading
from opscope_engine.formats.inputs.settings import number_text
from opscope_engine.tensors import Quantization

_WIDEST = 72


def call_text(reading: Reading, path: str | None) -> str:
    """Without a path, the source is a variable of the user's."""
    source = repr(path) if path else "picture" if reading.source.kind == "picture" else "source"
    arguments = [f"{source}, net, {reading.name!r}"]
    settings = [f"{name}={_literal(value)}" for name, value in reading.given.stated.items()]
    line = f"opscope.read_input({', '.join(arguments + settings)})"
    if len(line) <= _WIDEST:
        return line
    rows = arguments + ([", ".join(settings)] if 0 < len(", ".join(settings)) <= _WIDEST else settings)
    return "opscope.read_input(\n" + "".join(f"    {row},\n" for row in rows) + ")"


def _literal(value: Any) -> str:
    if isinstance(value, Quantization):
        axis = "" if value.axis is None else f", axis={value.axis}"
        return f"opscope.Quantization({_literal(value.scale)}, {_literal(value.zero_point)}{axis})"
    if isinstance(value, tuple):
        return _literal(value[0]) if len(value) == 1 else f"({', '.join(map(_literal, value))})"
    return number_text(value) if isinstance(value, float) else repr(value)
