"""Reading an op's inputs and options, for the expansions of all families."""

from typing import Any

import numpy as np
from onnx import helper

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.tensors import Array, DType, Shape, shape_text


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
        raise ShapeError(f"input {described(x)} must have rank {' or '.join(map(str, ranks))}")
    return x.shape


def sizes_of(x: Term, *ranks: int) -> tuple[int, ...]:
    """As `shape_of`, where every size must be a number."""
    shape = shape_of(x, *ranks)
    sizes = tuple(size for size in shape if isinstance(size, int))
    if len(sizes) < len(shape):
        raise NotKnownYet
    return sizes


def dtype_of(x: Term) -> DType:
    if x.dtype is None:
        raise NotKnownYet
    return x.dtype


def is_integer(x: Term) -> bool:
    return dtype_of(x).kind in "iu"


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


def cast(g: Expansion, x: Term, dtype: Any) -> Term:
    return x if x.dtype == np.dtype(dtype) else g.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def as_indices(g: Expansion, x: Term) -> Term:
    """ONNX wants sizes and indices as int64."""
    expect_integers(x)
    return cast(g, x, np.int64)


def int64s(*values: int) -> Array:
    return np.array(values, np.int64)


def sizes_from(g: Expansion, x: Term, start: int, end: int | None = None) -> Term:
    """Some of the sizes of `x` as a tensor, so that symbolic ones can be passed on."""
    return g.add("Shape", x, start=start, end=end)


def reshaped(g: Expansion, x: Term, *pieces: Term | int) -> Term:
    """Each piece of the new shape is a size, or a 1-D tensor of sizes."""
    sizes = [int64s(piece) if isinstance(piece, int) else piece for piece in pieces]
    shape = g.add("Concat", *sizes, axis=0) if sizes else int64s()
    return g.add("Reshape", x, shape, allowzero=1)


def channels_first(g: Expansion, x: Term, rank: int = 4) -> Term:
    shape_of(x, rank)
    return g.add("Transpose", x, perm=(0, rank - 1, *range(1, rank - 1)))


def channels_last(g: Expansion, x: Term, rank: int = 4) -> Term:
    return g.add("Transpose", x, perm=(0, *range(2, rank), 1))


def at_least(g: Expansion, name: str, least: int) -> int:
    if g.attrs[name] < least:
        raise InvalidError(f"{name} must be at least {least}, not {g.attrs[name]}")
    return int(g.attrs[name])


CLAMPS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def clamped(g: Expansion, x: Term, name: str) -> Term:
    return g.add("Relu", x) if name == "RELU" else g.add("Clip", x, *CLAMPS[name])


def fused_activation(g: Expansion) -> str:
    """NONE for an op that has no such option. LiteRT fuses only those that clamp."""
    name: str = g.attrs.get("fused_activation_function", "NONE")
    if name not in ("NONE", "RELU", "RELU6", "RELU_N1_TO_1"):
        raise UnsupportedError(f"fused_activation_function must be NONE, RELU, RELU6 or RELU_N1_TO_1, not {name!r}")
    return name


def activated(g: Expansion, x: Term) -> Term:
    name = fused_activation(g)
    return x if name == "NONE" else clamped(g, x, name)


def expect_plain_weights(g: Expansion) -> None:
    if g.attrs["weights_format"] != "DEFAULT" or g.attrs.get("quant_spec"):
        raise UnsupportedError("opscope reads its weights only in the DEFAULT weights_format, and without a quant_spec")


def zero_of(x: Term) -> Array:
    """The element that stands for 0."""
    return np.array(x.quantization.zero_point[0] if x.quantization and is_integer(x) else 0).astype(dtype_of(x))


def expect_count(g: Expansion, option: str, count: int, what: str) -> None:
    if g.attrs[option] != count:
        raise InvalidError(f"{option} is {g.attrs[option]}, but it has {count} {what}")
