"""What an ONNX node asks for, with the defaults filled in and whichever way its opset spells it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.builder import Builder, Rule
from opscope_engine.formats.lowering.decompositions import one_row
from opscope_engine.ops.rules.operands import numbers
from opscope_engine.ops.windows import Window, transposed_window, window
from opscope_engine.tensors import Array, Dim, Shape

LARGEST = float(np.finfo(np.float32).max)
FAR = 2**31 - 1
"""Beyond int32, an index can only mean the far end of an axis."""


def int32s(values: Any) -> Array:
    return np.clip(np.array(values, np.int64), -FAR, FAR).astype(np.int32)


def attribute(name: str) -> Callable[[Builder], Any]:
    """For `Rules.direct`."""
    return lambda b: b.attrs.get(name)


def all_inputs(b: Builder) -> Sequence[str]:
    return b.inputs


def are_alike(*shapes: Shape | None) -> bool:
    """Whether they are equal in every run. Of two sizes without a name, one may be 1."""
    return len(set(shapes)) == 1 and shapes[0] is not None and None not in shapes[0]


def axis_of(b: Builder) -> int:
    return b.attrs["axis"] % b.rank()


def clip_bounds(b: Builder, limit: float | None) -> tuple[Any, Any]:
    """One that is left out is `-limit` or `limit`."""
    return np.ravel(b.setting("min", 1, limit and -limit))[0], np.ravel(b.setting("max", 2, limit))[0]


def reduced_axes(b: Builder) -> list[int]:
    """None at all if the reduction does nothing."""
    every = () if b.attrs.get("noop_with_empty_axes") else range(b.rank())
    return sorted(axis % b.rank() for axis in b.integers("axes", 1) or every)


def inserted_axes(b: Builder) -> list[int]:
    """Those of an Unsqueeze, in its result."""
    axes = np.ravel(b.setting("axes", 1)).tolist()
    return sorted(axis % (b.rank() + len(axes)) for axis in axes)


def permutation(b: Builder) -> list[int]:
    order = b.attrs.get("perm") or range(b.rank())[::-1]
    return [axis % len(order) for axis in order]


def shape_axes(b: Builder) -> range:
    """Those whose sizes a Shape gives."""
    return range(b.rank())[b.attrs.get("start") : b.attrs.get("end")]


def slices(b: Builder) -> tuple[Sequence[int], ...]:
    """The axes, starts, ends and steps."""
    starts, ends = b.integers("starts", 1), b.integers("ends", 2)
    axes = [axis % b.rank() for axis in b.integers("axes", 3) or range(len(starts))]
    return axes, starts, ends, b.integers("steps", 4) or [1] * len(starts)


def split_sizes(b: Builder) -> tuple[int, ...] | None:
    """`None` unless every part is there and has a fixed size."""
    shapes = [b.values[name].shape if name else None for name in b.outputs]
    return numbers([shape[b.attrs["axis"]] if shape else None for shape in shapes])


def padding(b: Builder) -> tuple[Array, Any]:
    """A Pad's amounts as `[rank, 2]`, and its value."""
    amounts = np.zeros((b.rank(), 2), np.int64)
    amounts[list(b.integers("axes", 3) or range(b.rank()))] = np.reshape(b.integers("pads", 1), (2, -1)).T
    if amounts.min(initial=0) < 0:
        raise FormatError(f"in {b.runtime}, padding must not be negative")
    return amounts, np.ravel(b.setting("value", 2, 0))[0]


def is_dense(b: Builder) -> bool:
    """Whether a Gemm is a product of two matrices, with at most a bias for each column."""
    if b.input(2) and (b.attrs["beta"] != 1 or b.values[b.input(2)].shape != b.shape(b.y)[1:]):
        return False
    return b.attrs["alpha"] == 1 and (b.values[b.x].shape is None or b.rank() == 2)


def lrn_settings(b: Builder) -> tuple[Any, ...]:
    """The size, alpha, beta and bias."""
    b.require(b.attrs["size"] % 2, "normalisation over an even number of channels")
    return tuple(b.attrs[name] for name in ("size", "alpha", "beta", "bias"))


def on_pictures(rule: Callable[[Any], str]) -> Rule:
    """For a rule that takes two spatial axes. An input with one becomes a picture of one row."""

    def lower(b: Builder) -> str:
        b.require(b.rank() in (3, 4), f"form of it for an input of rank {b.rank()}")
        return rule(b) if b.rank() == 4 else b.decomposed(one_row)

    return lower


def spatial_sizes(b: Builder) -> list[int]:
    """An open one counts as large. The caller must know that the padding is then the same for all sizes."""
    return [size if isinstance(size, int) else FAR + 1 for size in b.shape()[2:]]


def window_of(b: Builder, kernel: Sequence[Dim]) -> Window:
    """That of a convolution or pool, over `spatial_sizes`."""
    return (transposed_window if b.op == "ConvTranspose" else window)(b.attrs, spatial_sizes(b), kernel)
