"""The primitive FixedWiden: integers of fewer than 8 bits, as int8."""

import numpy as np

from opscope_engine.ops.call import Value
from opscope_engine.ops.declarations import Declaration, Slot
from opscope_engine.ops.primitives import primitive
from opscope_engine.ops.rules.operands import operand

_X, _Y = Slot("x", "x"), Slot("y", "y", dtypes=(np.dtype(np.int8),))

primitive(Declaration("FixedWiden", "Quantization", (_X,), (_Y,), {}, lambda call: Value(operand(call, 0).shape)))
