"""The primitive FixedLstmSteps: an LSTM whose gates and cell are int16. Gates go input, forget, cell, output."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from opscope_engine.errors import ShapeError
from opscope_engine.ops import dims
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, Slot
from opscope_engine.ops.primitives import primitive
from opscope_engine.ops.rules.operands import expect_shape, ranked
from opscope_engine.tensors import Array

RECURRENT, PEEPHOLE, NORM, KEPT, ADMITTED, HIDDEN, PROJECTION = 0, 4, 8, 12, 13, 14, 15
"""The columns of `FixedCell.factors`. The first three have one for each gate."""

GATE_SIGMOID, GATE_TANH, CELL_TANH = range(3)
"""The rows of `FixedCell.curves()`."""


@dataclass(frozen=True, eq=False)
class FixedCell:
    factors: Array
    """int64 `[2, 16]`: mantissas and exponents, as `arithmetic.scaled` takes them."""
    curves: Callable[[], Array]
    """int16 `[3, 65536]`, by the input plus 32768."""
    is_wide: bool
    """LiteRT Micro's arithmetic for int16 outputs. The recurrent factors then round as `Rounding.WIDE`."""
    couples_gates: bool
    cell_power: int
    """The cell's scale is `2**cell_power`."""
    cell_limits: tuple[int, int]
    output_limits: tuple[int, int]
    output_zero: int
    hidden_zero: int
    least_variances: tuple[int, ...]
    """For each gate, what stands in for a variance of 0."""


def _rule(call: Call) -> list[Value]:
    time, batch, _, units = ranked(call, 0, 4, "[time, batch, 4, units]")
    width = ranked(call, 1, 3, "[4, units, width]")[2]
    expected = [(time, batch, 4, units), (4, units, width), (batch, width), (batch, units)]
    expected += [(4, units), (4, units), (4, units), (width, units), (width,)]
    for position, shape in enumerate(expected):
        expect_shape(call, position, shape, "the sizes of an LSTM's weights and states must agree")
    if call.input(7) is None:
        expect_shape(call, 1, (4, units, units), "without a projection, the output is as wide as the cell")
    if 0 in (units, width) or (call.input(5) is None) != (call.input(6) is None):
        raise ShapeError("an LSTM needs at least one unit, and a bias with each layer normalisation")
    return [Value((time, batch, width)), Value((batch, width)), Value((batch, units))]


def _flops(call: Call, outputs: Sequence[Value]) -> int:
    count = dims.product((*ranked(call, 0, 4, ""), ranked(call, 1, 3, "")[2]))
    return 2 * count if isinstance(count, int) else 0


def _slot(name: str, *dtypes: str) -> Slot:
    return Slot(name.rstrip("?"), name, "?" in name, dtypes=tuple(map(np.dtype, dtypes)))


_OUTPUT, _CELL = _slot("output_state", "int8", "int16"), _slot("cell_state", "int16")
_INPUTS = (
    *(_slot("gates", "int16"), _slot("recurrent", "int8"), _OUTPUT, _CELL, _slot("peepholes?", "int16")),
    *(_slot("norms?", "int16"), _slot("norm_bias?", "int32")),
    *(_slot("projection?", "int8"), _slot("projection_bias?", "int32")),
)

primitive(Declaration("FixedLstmSteps", "Recurrent", _INPUTS, (_OUTPUT, _OUTPUT, _CELL), {}, _rule, _flops))
