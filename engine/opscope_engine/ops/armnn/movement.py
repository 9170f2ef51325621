"""Layers that reshape, reorder, join or pad tensors."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.armnn.coding import FLOAT32, INT32, is_quantised, quantised, recoded
from opscope_engine.ops.armnn.layouts import listed, shape_of
from opscope_engine.ops.armnn.table import layer
from opscope_engine.ops.composites import (
    mirror_padded,
    stacked,
)
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast
from opscope_engine.ops.rules.operands import axis_of, fits
from opscope_engine.tensors import Quantization, shape_text


@layer("Reshape", family="Shape")
def reshape(g: Expansion, x: Term) -> Term:
    """The same values in the targetShape, of which one size may be -1."""
    return g.add("Reshape", x, np.array(g.attrs["targetShape"], np.int64), allowzero=1)


@layer("Transpose", "Permute", family="Movement")
def transpose(g: Expansion, x: Term) -> Term:
    """Reorders axes. Transpose's dimMappings say where each axis comes from, and Permute's where each goes."""
    order = g.attrs["dimMappings"]
    if sorted(order) != list(range(len(shape_of(x)))):
        raise InvalidError(f"dimMappings {list(order[:12])} must name each axis of {shape_text(x.shape)} once")
    return g.add("Transpose", x, perm=np.argsort(order) if g.op == "Permute" else order)


@layer("Shape", family="Shape")
def shape(g: Expansion, x: Term) -> Term:
    """The input's sizes, as int32."""
    return cast(g, g.add("Shape", x), INT32)


@layer("Rank", family="Shape")
def rank(g: Expansion, x: Term) -> Term:
    """The number of the input's dimensions, as an int32 scalar."""
    return cast(g, g.add("Size", g.add("Shape", x)), INT32)


@layer("Fill", family="Source", inputs="shape", reads="shape")
def fill(g: Expansion, sizes: Term) -> Term:
    """A tensor of the given shape with one value: float32, unless another dtype is stated for the output."""
    stated = g.stated[0]
    y = g.add("ConstantOfShape", cast(g, sizes, np.dtype(np.int64)), value=np.array([g.attrs["value"]], FLOAT32))
    if stated.dtype is None:
        return y
    return (
        quantised(g, y, stated.dtype, stated.quantization) if is_quantised(stated.dtype) else cast(g, y, stated.dtype)
    )


def check_derived(g: Expansion, name: str, actual: int | tuple[int, ...]) -> None:
    """Some attributes only repeat what the inputs say. They may be left out."""
    if g.attrs.get(name, actual) != actual:
        raise InvalidError(f"{name} does not fit its tensors: it must be {actual}, or be left out")


def origins_along(axis: int, shapes: Sequence[Sequence[int]]) -> tuple[int, ...]:
    """The viewOrigins, one view after the other, of tensors that follow each other along an axis."""
    origins, start = list[int](), 0
    for sizes in shapes:
        origins += [start if other == axis else 0 for other in range(len(sizes))]
        start += sizes[axis]
    return tuple(origins)


@layer("Concat", "Merger", family="Movement", inputs="inputs...", numViews=None, numDimensions=None, viewOrigins=None)
def concat(g: Expansion, *terms: Term) -> Term:
    """Joins tensors along concatAxis. If viewOrigins are given, they decide the axis and the order."""
    dimensions = len(shape_of(terms[0]))
    check_derived(g, "numViews", len(terms))
    check_derived(g, "numDimensions", dimensions)
    if "viewOrigins" not in g.attrs:
        return g.add(
            "Concat", *(recoded(g, x, terms[0]) for x in terms), axis=axis_of(g.attrs["concatAxis"], dimensions)
        )
    origins = np.reshape(listed(g, "viewOrigins", len(terms) * dimensions), (len(terms), dimensions))
    axis = int(origins.any(0).argmax())
    order = np.argsort(origins[:, axis], kind="stable")
    y: Term = g.add("Concat", *(recoded(g, terms[at], terms[0]) for at in order), axis=axis)
    sizes = [shape_of(terms[at])[axis] for at in order]
    if all(isinstance(size, int) for size in sizes):
        expected = np.zeros_like(origins)
        expected[order[1:], axis] = np.cumsum(np.array(sizes[:-1], np.int64))
        if not np.array_equal(origins, expected):
            raise InvalidError(
                "viewOrigins do not put its inputs end to end along one axis; mend them or leave them out"
            )
    return y


@layer("Stack", family="Movement", inputs="inputs...", numInputs=None, inputShape=None)
def stack(g: Expansion, *terms: Term) -> Term:
    """Joins tensors of one shape along a new axis."""
    check_derived(g, "numInputs", len(terms))
    if "inputShape" in g.attrs and not fits(terms[0].shape or (1,), g.attrs["inputShape"]):
        raise ShapeError(f"inputShape must be {shape_text(terms[0].shape)}, as its inputs are, or be left out")
    axis = axis_of(g.attrs["axis"], len(shape_of(terms[0])) + 1)
    return stacked(g, (recoded(g, x, terms[0]) for x in terms), axis)


@layer("Tile", family="Movement")
def tile(g: Expansion, x: Term) -> Term:
    """Repeats the input along each axis."""
    return g.add("Tile", recoded(g, x), np.array(g.attrs["m_Multiples"], np.int64))


@layer("Pad", family="Movement")
def pad(g: Expansion, x: Term) -> Term:
    """padList has a pair for each axis. For a quantised tensor, padValue is the stored number, not the real one."""
    amounts = np.array(listed(g, "padList", 2 * len(shape_of(x))), np.int64).reshape(-1, 2)
    if amounts.min(initial=0) < 0:
        raise InvalidError(f"padList {amounts.ravel().tolist()} must not be negative")
    y, mode = recoded(g, x), g.attrs["paddingMode"]
    if mode != "Constant":
        return mirror_padded(g, y, amounts.tolist(), repeats_edge=mode != "Reflect")
    value = g.constant(np.array(g.attrs["padValue"], FLOAT32))
    if y.dtype is not None:
        value = quantised(g, value, y.dtype, Quantization(1)) if is_quantised(y.dtype) else cast(g, value, y.dtype)
    return g.add("Pad", y, amounts.T.ravel(), value)
