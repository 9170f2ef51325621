"""What is left to the host without being a fallback: arithmetic on shapes, and on constants alone."""

import math

import numpy as np

from opscope_engine.backends.cpu.operands import dtype_of, shape_of
from opscope_engine.backends.protocol import Backend, Kernel, named, on_host
from opscope_engine.ops.call import Call, Value

_SHAPE_SIZED = 64

_MEASURES = {"Shape", "Size"}
_SHAPE_ARITHMETIC = {
    *("Abs", "Add", "Clip", "CumSum", "Div", "Max", "Min", "Mod", "Mul", "Neg", "Pow", "Sign", "Sub"),
    *("And", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Not", "Or", "Where", "Xor"),
    *("Concat", "Expand", "Gather", "Pad", "ScatterElements", "ScatterND", "Slice", "Split", "Tile", "Transpose"),
    *("Cast", "ConstantOfShape", "Range", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum"),
}
_ONNX_INTEGERS = {*range(2, 8), 9, 12, 13}
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


def _may_be_a_shape(value: Value) -> bool:
    known_size = math.prod(dim for dim in value.shape or () if isinstance(dim, int))
    return (value.dtype is None or value.dtype.kind in "biu") and known_size <= _SHAPE_SIZED


def is_host_work(call: Call) -> bool:
    given = [value for value in call.inputs if value]
    if call.op in _MEASURES or all(value.data is not None for value in given):
        return not call.op.startswith(_RANDOM)
    if call.op == "Cast" and call.attrs["to"] not in _ONNX_INTEGERS:
        return False
    return call.op in _SHAPE_ARITHMETIC and all(map(_may_be_a_shape, given))


def bind_on_host(host: Backend, call: Call, outputs: tuple[Value, ...]) -> Kernel:
    kernel = host.bind(call, outputs)
    if call.op in _MEASURES:
        stand_in = np.broadcast_to(np.zeros((), dtype_of(call.inputs[0])), shape_of(call.inputs[0]))
        return named("host", lambda x: kernel(stand_in))
    return named("host", lambda *inputs: kernel(*map(on_host, inputs)))
