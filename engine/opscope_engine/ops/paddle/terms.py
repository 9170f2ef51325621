"""Sizes, axes, layouts and dtypes as Paddle gives them."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import NotKnownYet, cast, chosen, flat, rank_of, shape_of
from opscope_engine.ops.rules.operands import numbers
from opscope_engine.tensors import Dim, DType, shape_text

DTYPES: dict[int, DType] = {
    number: np.dtype(name)
    for number, name in [
        *enumerate(("bool", "int16", "int32", "int64", "float16", "float32", "float64")),
        (20, "uint8"),
        (21, "int8"),
    ]
}
DTYPE_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}


def axis_of(x: Term, axis: int) -> int:
    rank = max(rank_of(x), 1)
    if not -rank <= axis < rank:
        raise ShapeError(f"input {x.name!r} {shape_text(x.shape)} has no axis {axis}")
    return axis % rank


def dtype_numbered(number: int) -> DType:
    if number not in DTYPES:
        raise UnsupportedError(f"opscope knows no dtype with the number {number}")
    return DTYPES[number]


def is_channels_last(g: Expansion, attribute: str) -> bool:
    first, last = ("NCHW", "NCDHW", "AnyLayout", ""), ("NHWC", "NDHWC")
    return chosen(g, attribute, dict.fromkeys(first, False) | dict.fromkeys(last, True))


def require_channels_first(g: Expansion, attribute: str) -> None:
    """Paddle-Lite's own kernels disregard the attribute, so there is no right result to give."""
    if is_channels_last(g, attribute):
        raise UnsupportedError(f"{attribute} is {g.attrs[attribute]!r}, but Paddle-Lite runs it only channels first")


def reshaped(g: Expansion, x: Term, shape: Sequence[Dim]) -> Term:
    sizes = numbers(tuple(shape))
    if sizes is None:
        return Term(tuple(shape), x.dtype, name=x.name)
    return g.add("Reshape", x, np.array(sizes, np.int64), allowzero=1)


def listed(g: Expansion, parts: Sequence[Term | None], whole: Term | None, stated: Sequence[int] | None) -> Term:
    """Sizes as int64. Paddle gives them as a tensor for each, or else as one tensor, or else as an attribute."""
    given = [part for part in parts if part is not None] or ([whole] if whole else [])
    if given:
        return g.add("Concat", *(cast(g, flat(g, part), np.int64) for part in given), axis=0)
    if stated is None:
        raise InvalidError("neither an attribute nor an input gives its sizes")
    return g.constant(np.array(stated, np.int64))


def length_of(sizes: Term) -> int:
    length = shape_of(sizes, 1)[0]
    if not isinstance(length, int):
        raise NotKnownYet
    return length


def counted(g: Expansion, count: int) -> Term:
    """0, 1, 2 and so on, as float32."""
    return cast(g, g.add("Range", 0, count, 1), np.float32)


def part(g: Expansion, x: Term, start: int, end: int, axis: int = -1) -> Term:
    return g.add("Slice", x, [start], [end], [axis])
