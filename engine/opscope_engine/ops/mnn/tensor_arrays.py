"""Tensor arrays that start empty, as the converter writes them for ONNX's sequences. They are sequences here too.

Each op takes a handle, which says nothing, and the array itself, its "flow".
"""

from collections.abc import Sequence

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from opscope_engine.errors import UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.mnn.operands import single
from opscope_engine.ops.mnn.parameters import dtype_named
from opscope_engine.ops.mnn.table import mnn_op
from opscope_engine.ops.operands import cast


@mnn_op("TensorArray", family="Source", inputs="size", outputs="handle flow", tables="TensorArray")
def empty(g: Expansion, size: Term) -> Sequence[Term]:
    """An empty array."""
    if single(size) != 0 or (dtype := dtype_named(g.attrs["T"])) is None:
        raise UnsupportedError("opscope runs only tensor arrays of numbers that start empty")
    return [g.add("SequenceEmpty", dtype=np_dtype_to_tensor_dtype(dtype)) for _ in range(2)]


@mnn_op("TensorArraySize", family="Shape", inputs="handle flow", tables="NONE TensorArray")
def length(g: Expansion, handle: Term, flow: Term) -> Term:
    """The number of tensors, as a vector of one."""
    return g.add("Reshape", cast(g, g.add("SequenceLength", flow), np.int32), [1])


@mnn_op("TensorArrayInsert", family="Movement", inputs="handle index value flow", tables="TensorArray")
def insert(g: Expansion, handle: Term, index: Term, value: Term, flow: Term) -> Term:
    """The array with one more tensor, at the index."""
    return g.add("SequenceInsert", flow, value, index)


@mnn_op("TensorArrayRead", family="Movement", inputs="handle index flow", tables="TensorArray")
def read(g: Expansion, handle: Term, index: Term, flow: Term) -> Term:
    """The tensor at the index."""
    return g.add("SequenceAt", flow, index)


@mnn_op("TensorArrayConcat", family="Movement", inputs="handle flow", tables="TensorArray")
def concat(g: Expansion, handle: Term, flow: Term) -> Term:
    """Joins the tensors along an axis, or with new_axis stacks them."""
    return g.add("ConcatFromSequence", flow, axis=g.attrs["axis"], new_axis=g.attrs["new_axis"])
