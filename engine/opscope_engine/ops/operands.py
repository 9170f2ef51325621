"""What expansions ask of their inputs and attributes: shapes, contents, and another layout or dtype.

Before a run some sizes are symbols. An expansion may then give a bare `Term`, which has a shape but no computation,
or raise `NotKnownYet`. Shape rules read a `Call` instead, with `rules.operands`.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.rules.operands import numbers
from opscope_engine.tensors import Array, DType, Shape, shape_text

_T = TypeVar("_T")


class NotKnownYet(Exception):
    """An expansion needs what only a run can tell. Until then the shapes of its outputs are unknown."""


def described(x: Term) -> str:
    return f"{x.name!r} {shape_text(x.shape)}"


def shape_of(x: Term, *ranks: int) -> Shape:
    """The shape of a tensor that must have one of `ranks`, if any are given."""
    if x.shape is None:
        if len(ranks) != 1:
            raise NotKnownYet
        return (None,) * ranks[0]
    if ranks and len(x.shape) not in ranks:
        raise ShapeError(f"input {described(x)} must have {' or '.join(map(str, ranks))} dimensions")
    return x.shape


def rank_of(x: Term) -> int:
    return len(shape_of(x))


def sizes_of(x: Term, *ranks: int) -> tuple[int, ...]:
    """As `shape_of`, where every size must be a number."""
    if (sizes := numbers(shape_of(x, *ranks))) is None:
        raise NotKnownYet
    return sizes


def dtype_of(x: Term) -> DType:
    if x.dtype is None:
        raise NotKnownYet
    return x.dtype


def values_of(x: Term) -> list[Any]:
    """The contents of an input that the op `reads`."""
    if x.data is None or x.data.dtype == object:
        raise NotKnownYet
    return x.data.ravel().tolist()


def expect_integers(x: Term) -> None:
    if x.dtype is not None and x.dtype.kind not in "iu":
        raise ShapeError(f"input {x.name!r} is {x.dtype.name}, but must hold integers")


def integers(x: Term, count: int | None = None) -> list[int]:
    """The contents of a small input, which the op must list in `reads`."""
    expect_integers(x)
    if x.data is None:
        raise NotKnownYet
    values = x.data.reshape(-1).tolist()
    if count is not None and len(values) != count:
        raise ShapeError(f"input {described(x)} must hold {count} number{'' if count == 1 else 's'}")
    if not all(isinstance(value, int) for value in values):
        raise NotKnownYet
    return list(values)


def integer(x: Term) -> int:
    return integers(x, 1)[0]


def chosen(g: Expansion, attribute: str, options: Mapping[Any, _T]) -> _T:
    """What stands for the attribute's value in `options`."""
    if (value := g.attrs.get(attribute, "")) not in options:
        known = ", ".join(map(repr, options))
        raise UnsupportedError(f"{attribute} {value!r} is not supported; opscope knows {known}")
    return options[value]


def at_least(g: Expansion, name: str, least: int) -> int:
    if g.attrs[name] < least:
        raise InvalidError(f"{name} must be at least {least}, not {g.attrs[name]}")
    return int(g.attrs[name])


def int64s(*values: int) -> Array:
    """An empty list would otherwise become floats."""
    return np.array(values, np.int64)


def cast(g: Expansion, x: Term, dtype: Any) -> Term:
    if dtype is None:
        raise NotKnownYet
    return x if x.dtype is not None and x.dtype == dtype else g.add("Cast", x, to=dtype)


def as_indices(g: Expansion, x: Term) -> Term:
    """ONNX wants sizes and indices as int64."""
    expect_integers(x)
    return cast(g, x, np.int64)


def sizes_from(g: Expansion, x: Term, start: int, end: int | None = None) -> Term:
    """Some of the sizes of `x` as a tensor, so that symbolic ones can be passed on."""
    return g.add("Shape", x, start=start, end=end)


def reshaped(g: Expansion, x: Term, *pieces: Term | int) -> Term:
    """Each piece of the new shape is a size, or a 1-D tensor of sizes."""
    sizes = [int64s(piece) if isinstance(piece, int) else piece for piece in pieces]
    shape = g.add("Concat", *sizes, axis=0) if sizes else int64s()
    return g.add("Reshape", x, shape, allowzero=1)


def flat(g: Expansion, x: Term) -> Term:
    return g.add("Reshape", x, [-1])


def never_scalar(g: Expansion, x: Term) -> Term:
    """Some runtimes have a vector of one where ONNX has no axis left."""
    return flat(g, x) if x.shape == () else x


def with_trailing_axes(g: Expansion, x: Term, count: int) -> Term:
    return g.add("Unsqueeze", x, list(range(-count, 0))) if count > 0 else x


def channels_first(g: Expansion, x: Term, rank: int | None = 4) -> Term:
    """A `rank` of `None` admits any. A tensor without spatial axes is then left as it is."""
    rank = len(x.shape or ()) if rank is None else len(shape_of(x, rank))
    return x if rank < 3 else g.add("Transpose", x, perm=(0, rank - 1, *range(1, rank - 1)))


def channels_last(g: Expansion, x: Term, rank: int | None = 4) -> Term:
    rank = len(x.shape or ()) if rank is None else rank
    return x if rank < 3 else g.add("Transpose", x, perm=(0, *range(2, rank), 1))
