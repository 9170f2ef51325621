"""What is particular to MNN in its ops' inputs. Where contents are unknown, an op still tells what it can."""

import numpy as np

from opscope_engine.errors import ShapeError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import as_indices, expect_integers, flat, rank_of, shape_of
from opscope_engine.tensors import shape_text

_JUST_UNDER_HALF = float(np.nextafter(np.float32(0.5), np.float32(0)))


def known_integers(x: Term) -> list[int] | None:
    """The contents of a small integer tensor, or `None` if only a run can tell."""
    expect_integers(x)
    return None if x.data is None or x.data.dtype == object else x.data.reshape(-1).tolist()


def single(x: Term) -> int | None:
    values = known_integers(x)
    if values is not None and len(values) != 1:
        raise ShapeError(f"input {x.name!r} must be one number, not {len(values)}")
    return None if values is None else values[0]


def listed(g: Expansion, x: Term) -> Term:
    """An integer tensor as the int64 list that core ops take. Sizes that are symbols stay known."""
    return as_indices(g, x) if rank_of(x) == 1 else flat(g, as_indices(g, x))


def unknown_like(x: Term, rank: int | None = None) -> Term:
    """A result whose sizes only a run can tell."""
    return Term(None if rank is None else (None,) * rank, x.dtype)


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
