"""Shapes and data layouts. Core ops take the channels first."""

from collections.abc import Sequence

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import operands
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.rules.operands import numbers
from opscope_engine.tensors import Shape, shape_text


def shape_of(x: Term) -> Shape:
    if x.shape is None:
        raise ShapeError(f"the rank of input {x.name!r} is unknown, but this layer needs it")
    return x.shape


def sizes_of(x: Term) -> tuple[int, ...]:
    sizes = numbers(x.shape)
    if sizes is None:
        raise ShapeError(f"input {x.name!r} is {shape_text(x.shape)}, but this layer needs fixed sizes")
    return sizes


def is_channels_last(g: Expansion) -> bool:
    return bool(g.attrs["dataLayout"].endswith("C"))


def channels_first(g: Expansion, x: Term, rank: int = 4) -> Term:
    if len(g.attrs["dataLayout"]) != rank:
        raise InvalidError(f"dataLayout {g.attrs['dataLayout']} does not fit a layer of {rank} dimensions")
    operands.shape_of(x, rank)
    return operands.channels_first(g, x, rank) if is_channels_last(g) else x


def in_layout(g: Expansion, y: Term, rank: int = 4) -> Term:
    """The way back from `channels_first`."""
    return operands.channels_last(g, y, rank) if is_channels_last(g) else y


def spatial(g: Expansion, prefix: str, rank: int = 4) -> list[int]:
    """Attributes such as strideZ, strideY and strideX, in the order of the axes."""
    return [g.attrs[prefix + axis] for axis in "ZYX"[5 - rank :]]


def pads(g: Expansion, rank: int = 4) -> list[int]:
    """As ONNX lists them: all beginnings, then all ends."""
    sides = ("Front", "Top", "Left")[5 - rank :] + ("Back", "Bottom", "Right")[5 - rank :]
    return [g.attrs["pad" + side] for side in sides]


def listed(g: Expansion, name: str, count: int) -> Sequence[int]:
    values: Sequence[int] = g.attrs[name]
    if len(values) != count:
        raise InvalidError(f"{name} {list(values[:12])} must have {count} entries for this input")
    return values
