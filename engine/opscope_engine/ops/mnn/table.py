"""The table of MNN ops. Each family's file enters its own, with `mnn_op`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.attributes import Attribute, attribute_of_field
from opscope_engine.ops.expansion import Expand, Expansion, Term
from opscope_engine.ops.mnn.operands import rounded
from opscope_engine.ops.mnn.parameters import attribute_fields
from opscope_engine.ops.op_table import OpTable
from opscope_engine.ops.operands import NotKnownYet, channels_first, channels_last, chosen
from opscope_engine.tensors import Quantization

OPS = OpTable()

TABLES: dict[str, tuple[str, ...]] = {}
"""The parameter tables that each op may come with. `NONE` stands for none."""

IMAGE_OPS: set[str] = set()
"""Those that work on channels, and so must know when their input is NHWC."""

INT8_OPS: set[str] = set()
"""Those that MNN runs in int8 when the tensors around them are quantised."""

INPUT_FORMAT = {
    "inputFormat": Attribute("string", "NCHW", help="The layout that MNN tracks for the input: NCHW, NC4HW4 or NHWC.")
}
_INT8_RANGE = {
    "int8Range": Attribute("ints", help="The output's lowest and highest step, if the op runs on quantised tensors.")
}


def mnn_op(
    *names: str,
    family: str,
    inputs: str = "input",
    outputs: str = "output",
    tables: str = "NONE",
    reads: str = "",
    attributes: dict[str, Attribute] | None = None,
    image: bool = False,
    windowed: bool = False,
    int8: bool = False,
) -> Callable[[Expand], Expand]:
    """Declare ops whose attributes are the fields of `tables`.

    The expansion sees inputs of known rank and dtype. With `image` it sees its first input channels first,
    and with `windowed` also with a height and a width.
    """

    def register(function: Expand) -> Expand:
        expand = _with_four_axes(function) if windowed else function
        expand = _on_images(expand) if image else expand
        expand = _once_ranks_are_known(_on_steps(expand) if int8 else expand)
        for name in names:
            declared = (INPUT_FORMAT if image else {}) | (_INT8_RANGE if int8 else {})
            for table in tables.split():
                declared |= {
                    key: attribute_of_field(field) for key, (_, field) in attribute_fields(name, table).items()
                }
            declared |= attributes or {}
            OPS.op(name, family=family, inputs=inputs, outputs=outputs, attributes=declared, reads=reads)(expand)
            TABLES[name] = tuple(tables.split())
        IMAGE_OPS.update(names if image else ())
        INT8_OPS.update(names if int8 else ())
        return function

    return register


def _once_ranks_are_known(function: Expand) -> Expand:
    @functools.wraps(function)
    def expand(g: Expansion, *inputs: Term | None) -> Term | Sequence[Term | None]:
        if any(term is not None and (term.shape is None or term.dtype is None) for term in inputs):
            raise NotKnownYet
        return function(g, *inputs)

    return expand


def _on_images(function: Expand) -> Expand:
    @functools.wraps(function)
    def expand(g: Expansion, x: Term, *others: Term | None) -> Any:
        if not chosen(g, "inputFormat", {"NCHW": False, "NC4HW4": False, "NHWC": True}):
            return function(g, x, *others)
        result = function(g, channels_first(g, x, None), *others)
        assert isinstance(result, Term)
        return channels_last(g, result, None)

    return expand


def _with_four_axes(function: Expand) -> Expand:
    """MNN takes a signal for an image of one column."""

    @functools.wraps(function)
    def expand(g: Expansion, x: Term, *others: Term | None) -> Any:
        if len(x.shape or ()) != 3:
            return function(g, x, *others)
        return g.add("Squeeze", function(g, g.add("Unsqueeze", x, [3]), *others), [3])

    return expand


def _on_steps(function: Expand) -> Expand:
    """MNN holds such tensors as int8. Here they stay float32, but take only the values that int8 could stand for."""

    @functools.wraps(function)
    def expand(g: Expansion, *inputs: Term | None) -> Any:
        if "int8Range" not in g.attrs:
            return function(g, *inputs)
        if len(g.attrs["int8Range"]) != 2 or g.stated[0].quantization is None:
            raise InvalidError("int8Range takes the lowest and highest step of an output that has a quantisation")
        stepped = [_stepped(g, x, x.quantization, (-128, 127)) if x and x.quantization else x for x in inputs]
        result = function(g, *stepped)
        assert isinstance(result, Term)
        lowest, highest = g.attrs["int8Range"]
        if g.attrs.get("relu") or g.attrs.get("relu6"):
            lowest = g.stated[0].quantization.zero_point[0]
        return _stepped(g, result, g.stated[0].quantization, (lowest, highest))

    return expand


def _stepped(g: Expansion, x: Term, quantization: Quantization, limits: Sequence[int]) -> Term:
    if x.shape is None:
        return x
    if x.dtype != np.float32:
        raise ShapeError(f"the quantised tensor {x.name!r} must be float32, not {x.dtype}")
    scale, zero = quantization.scale[0], float(quantization.zero_point[0])
    steps = rounded(g, g.add("Add", g.add("Mul", x, 1 / scale if scale else 0.0), zero))
    return g.add("Mul", g.add("Sub", g.add("Clip", steps, *map(float, limits)), zero), scale)
