"""Movement that must know the scale of what it moves: joining, and looking up."""

import numpy as np

from opscope_engine.errors import UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.fixed.rescale import rounded
from opscope_engine.ops.operands import cast, dtype_of, shape_of
from opscope_engine.ops.tflite.integer.conversion import spread
from opscope_engine.ops.tflite.integer.forms import form
from opscope_engine.ops.tflite.integer.steps import Steps, as_bytes, input_steps, kept_steps, tabulated


def _rescaled(g: Expansion, x: Term, y: Steps) -> Term:
    given = input_steps(x, (y.dtype.name,))
    if given == y:
        return x
    factor = given.single_scale * (1 / y.single_scale)
    return tabulated(g, x, y.dtype, lambda q: y.stored(rounded(q.astype(np.float32) * factor - given.zero * factor)))


@form("CONCATENATION")
def concatenation(g: Expansion, *inputs: Term) -> Term:
    if g.attrs["fused_activation_function"] != "NONE":
        raise UnsupportedError("its fused_activation_function must be NONE for quantised inputs")
    y = kept_steps(g, inputs[0])
    return g.add("Concat", *(_rescaled(g, x, y) for x in inputs), axis=g.attrs["axis"])


@form("EMBEDDING_LOOKUP")
def embedding_lookup(g: Expansion, ids: Term, table: Term, block_scales: None) -> Term:
    """A float output is dequantised, with one scale or one for each row. Old files store int8 as uint8."""
    if g.stated[0].dtype not in (None, np.float32, np.float16):
        return g.add("Gather", table, ids)
    scales, _ = spread(table, table.quantization, dtype_of(table), f"table {table.name!r}", 0)
    if scales.ndim not in (0, len(shape_of(table))):
        raise UnsupportedError(f"table {table.name!r} must have one scale, or one for each row")
    rows = cast(g, g.add("Gather", as_bytes(g, table), ids), np.float32)
    real = g.add("Mul", rows, g.add("Gather", scales, ids) if scales.ndim else scales)
    return cast(g, real, g.stated[0].dtype or np.float32)
