"""Sizes, axes and dtypes as the expansions need them.

Before a run some sizes are symbols. An expansion may then give a bare `Term`, which has a shape but no computation.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.rules.operands import numbers
from opscope_engine.tensors import Dim, DType, Shape, shape_text

T = TypeVar("T")

DTYPES: dict[int, DType] = {
    number: np.dtype(name)
    for number, name in [
        *enumerate(("bool", "int16", "int32", "int64", "float16", "float32", "float64")),
        (20, "uint8"),
        (21, "int8"),
    ]
}
DTYPE_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}


class Undecided(Exception):
    """Only a run can tell what the expansion asked for."""


def shape_of(x: Term, *ranks: int) -> Shape:
    if x.shape is None:
        raise Undecided
    if ranks and len(x.shape) not in ranks:
        expected = " or ".join(map(str, ranks))
        raise ShapeError(f"input {x.name!r} is {shape_text(x.shape)}, but must have {expected} dimensions")
    return x.shape


def rank_of(x: Term) -> int:
    return len(shape_of(x))


def values_of(x: Term) -> list[Any]:
    """The contents of an input that the op `reads`."""
    if x.data is None or x.data.dtype == object:
        raise Undecided
    return x.data.ravel().tolist()


def axis_of(x: Term, axis: int) -> int:
    rank = max(rank_of(x), 1)
    if not -rank <= axis < rank:
        raise ShapeError(f"input {x.name!r} {shape_text(x.shape)} has no axis {axis}")
    return axis % rank


def dtype_numbered(number: int) -> DType:
    if number not in DTYPES:
        raise UnsupportedError(f"opscope knows no dtype with the number {number}")
    return DTYPES[number]


def chosen(g: Expansion, attribute: str, choices: Mapping[str, T]) -> T:
    if (value := g.attrs.get(attribute, "")) not in choices:
        raise UnsupportedError(f"{attribute} is {value!r}, but opscope knows only {', '.join(map(repr, choices))}")
    return choices[value]


def is_channels_last(g: Expansion, attribute: str) -> bool:
    first, last = ("NCHW", "NCDHW", "AnyLayout", ""), ("NHWC", "NDHWC")
    return chosen(g, attribute, dict.fromkeys(first, False) | dict.fromkeys(last, True))


def require_channels_first(g: Expansion, attribute: str) -> None:
    """Paddle-Lite's own kernels disregard the attribute, so there is no right result to give."""
    if is_channels_last(g, attribute):
        raise UnsupportedError(f"{attribute} is {g.attrs[attribute]!r}, but Paddle-Lite runs it only channels first")


def cast(g: Expansion, x: Term, dtype: Any) -> Term:
    if dtype is None:
        raise Undecided
    return x if x.dtype is not None and x.dtype == dtype else g.add("Cast", x, to=dtype)


def reshaped(g: Expansion, x: Term, shape: Sequence[Dim]) -> Term:
    sizes = numbers(tuple(shape))
    if sizes is None:
        return Term(tuple(shape), x.dtype, name=x.name)
    return g.add("Reshape", x, np.array(sizes, np.int64), allowzero=1)


def flat(g: Expansion, x: Term) -> Term:
    return g.add("Reshape", x, [-1])


def with_trailing_axes(g: Expansion, x: Term, count: int) -> Term:
    return g.add("Unsqueeze", x, list(range(-count, 0))) if count > 0 else x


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
        raise Undecided
    return length


def counted(g: Expansion, count: int) -> Term:
    """0, 1, 2 and so on, as float32."""
    return cast(g, g.add("Range", 0, count, 1), np.float32)


def never_scalar(g: Expansion, y: Term) -> Term:
    """Where an op leaves no axis, Paddle-Lite gives a vector of one."""
    return y if rank_of(y) else flat(g, y)


def part(g: Expansion, x: Term, start: int, end: int, axis: int = -1) -> Term:
    return g.add("Slice", x, [start], [end], [axis])
