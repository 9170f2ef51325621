"""ONNX Runtime's QLinearAdd in one pass. Its multiply-adds round once, where the CPU can do that."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit.scalars import horner, scalar
from opscope_engine.backends.cpu.kernels.elementwise.mapping import expression_kernel
from opscope_engine.backends.cpu.kernels.elementwise.programs import Operand, Step, constant
from opscope_engine.backends.cpu.kernels.quantised.quantization import round_to_step
from opscope_engine.backends.cpu.operands import FLOAT32, dtype_of, has_type, shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel, named, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.registry import RUNTIME_DOMAIN
from opscope_engine.tensors import Array

_A, _B = 0, 3
_SETTINGS = (1, 2, 4, 5, 6, 7)
"""The scale and the zero point of A, of B and of the sum."""


@scalar
def _scale_and_add(x: Any, ratio: Any, addend: Any) -> Any:
    return horner(np.float32(x), (ratio, addend))


def _is_usual(call: Call) -> bool:
    on_bytes = all(has_type(call, at, {"int8", "uint8"}) for at in (_A, _B))
    return on_bytes and all(has_type(call, at, {"float32"}) for at in _SETTINGS[::2])


def _factors(inputs: Sequence[Array | None]) -> list[Array]:
    """The steps of the sum that one step of A makes, those for B, and the steps where both are stored as 0."""
    given = [inputs[at] if at < len(inputs) else None for at in _SETTINGS]
    a_scale, a_zero, b_scale, b_zero, scale, zero = (np.float32(0 if own is None else own.item()) for own in given)
    a_ratio, b_ratio = a_scale / scale, b_scale / scale
    offset = zero - np.float32(np.float64(a_zero) * np.float64(a_ratio) + np.float64(b_ratio * b_zero))
    return [np.array(each) for each in (a_ratio, b_ratio, offset)]


@kernel("QLinearAdd", domain=RUNTIME_DOMAIN, when=_is_usual)
def bind_add(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    a, b = (Operand(shape_of(call.inputs[at]), dtype_of(call.inputs[at]), place) for place, at in enumerate((_A, _B)))
    a_ratio, b_ratio, offset = (Operand((), FLOAT32, place) for place in range(2, 5))
    total = Step(_scale_and_add, FLOAT32, (a, a_ratio, Step(_scale_and_add, FLOAT32, (b, b_ratio, offset))))
    add = expression_kernel(context, Step(round_to_step, a.dtype, (total, constant(0, a.dtype))), shape_of(outputs[0]))
    if any((value := call.input(at)) and value.data is None for at in _SETTINGS):
        return lambda *inputs: add(inputs[_A], inputs[_B], *_factors(inputs))
    factors = _factors([None if value is None else value.data for value in call.inputs])
    return named("quantised sum", traceable(lambda *inputs: add(inputs[_A], inputs[_B], *factors)))
