"""What many expansions ask of their inputs: contents, axes, and another layout or dtype."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import ShapeError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.tensors import Shape, shape_text

_JUST_UNDER_HALF = float(np.nextafter(np.float32(0.5), np.float32(0)))


def shape_of(x: Term) -> Shape:
    assert x.shape is not None
    return x.shape


def rank_of(x: Term) -> int:
    return len(shape_of(x))


def image_shape(x: Term) -> Shape:
    if rank_of(x) != 4:
        raise ShapeError(f"input {x.name!r} {shape_text(x.shape)} must have 4 axes")
    return shape_of(x)


def integers(x: Term) -> list[int] | None:
    """The contents of a small integer tensor, or `None` if only a run can tell."""
    _check_whole(x)
    return None if x.data is None or x.data.dtype == object else x.data.reshape(-1).tolist()


def single(x: Term) -> int | None:
    values = integers(x)
    if values is not None and len(values) != 1:
        raise ShapeError(f"input {x.name!r} must be one number, not {len(values)}")
    return None if values is None else values[0]


def listed(g: Expansion, x: Term) -> Term:
    """An integer tensor as the int64 list that core ops take. Sizes that are symbols stay known."""
    _check_whole(x)
    wide = g.add("Cast", x, to=np.int64)
    return wide if rank_of(x) == 1 else g.add("Reshape", wide, [-1])


def _check_whole(x: Term) -> None:
    if x.dtype is None or x.dtype.kind not in "iu":
        raise ShapeError(f"input {x.name!r} must hold integers, not {x.dtype}")


def int64s(values: Sequence[int]) -> np.typing.NDArray[np.int64]:
    """An empty list would otherwise become floats."""
    return np.array(values, np.int64)


def unknown_like(x: Term, rank: int | None = None) -> Term:
    """A result whose sizes only a run can tell."""
    return Term(None if rank is None else (None,) * rank, x.dtype)


def cast(g: Expansion, x: Term, dtype: object) -> Term:
    return x if x.dtype == dtype else g.add("Cast", x, to=dtype)


def channels_first(g: Expansion, x: Term) -> Term:
    rank = len(x.shape or ())
    return x if rank < 3 else g.add("Transpose", x, perm=(0, rank - 1, *range(1, rank - 1)))


def channels_last(g: Expansion, x: Term) -> Term:
    rank = len(x.shape or ())
    return x if rank < 3 else g.add("Transpose", x, perm=(0, *range(2, rank), 1))


def per_channel(g: Expansion, values: Term, x: Term) -> Term:
    """One value, or one for each channel, shaped to broadcast over `x`."""
    count, shape = shape_of(values), shape_of(x)
    channels = shape[1] if len(shape) > 1 else 1
    if len(count) != 1 or (isinstance(channels, int) and count[0] not in (1, channels)):
        raise ShapeError(f"{values.name!r} is {shape_text(count)}, but input {x.name!r} has {channels} channels")
    return g.add("Reshape", values, [-1] + [1] * (len(shape) - 2))


def rounded(g: Expansion, x: Term) -> Term:
    """Half away from zero, as C's `roundf`."""
    return g.add("Mul", g.add("Sign", x), g.add("Floor", g.add("Add", g.add("Abs", x), _JUST_UNDER_HALF)))
