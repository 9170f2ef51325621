"""The primitive QuantisedLstmSteps."""

from typing import Any

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import pointer_to
from opscope_engine.backends.cpu.kernels.matmul.matmul import pack_matrices, plan_matmul
from opscope_engine.backends.cpu.kernels.recurrent import cells
from opscope_engine.backends.cpu.operands import FLOAT32, shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.backends.rounded_state import run_steps
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.tensors import Array

_SUM = np.dtype(np.int32)


@jit
def _advance(
    live: Array, gates: Array, recurrent: Array, functions: Array, peepholes: Array, coupled: bool, h: Array, c: Array
) -> None:
    n, table, holes = h.shape[1], pointer_to(functions, 0), pointer_to(peepholes, 0)
    for row in range(len(h)):
        if live[row]:
            own, shares = pointer_to(gates, 4 * n * row), pointer_to(recurrent, 4 * n * row)
            output, cell = pointer_to(h, n * row), pointer_to(c, n * row)
            cells.lstm_step(n, own, shares, table, holes, peepholes.size > 0, coupled, output, cell)


@kernel("QuantisedLstmSteps", domain=PRIMITIVE_DOMAIN)
def bind_steps(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    recurrence, which, coupled = call.inputs[1], call.attrs["which"], bool(call.attrs["input_forget"])
    assert recurrence is not None
    multiply = plan_matmul(context, _SUM, shape_of(outputs[1]), shape_of(recurrence))
    pack = context.prepared(recurrence, pack_matrices, _SUM)
    functions = cells.activation_table("LSTM", call.attrs, which + 1, FLOAT32)[which]

    def run(gates: Array, r: Array, scale: Array, lengths: Any, h: Any, c: Any, p: Any) -> list[Array]:
        packed, peepholes = pack(r), np.empty((3, 0), FLOAT32) if p is None else np.array(p, order="C").reshape(3, -1)

        def advance(live: Array, own: Array, recurrent: Array, h: Array, c: Array) -> None:
            _advance(live, own, recurrent, functions, peepholes, coupled, h, c)

        return run_steps(gates, scale, lengths, (h, c), lambda state: multiply(state, packed), advance)

    return run
