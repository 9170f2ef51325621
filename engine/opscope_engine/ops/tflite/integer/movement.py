"""Movement that must know the scale or the zero point: padding, joining, and looking up."""

import numpy as np

from opscope_engine.errors import InvalidError, UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.fixed.rescale import rounded
from opscope_engine.ops.registry import declaration
from opscope_engine.ops.tflite.integer.conversion import spread
from opscope_engine.ops.tflite.integer.forms import form
from opscope_engine.ops.tflite.integer.steps import Steps, input_steps, kept_steps, tabulated
from opscope_engine.ops.tflite.operands import cast, dtype_of, int64s, integers, shape_of
from opscope_engine.ops.tflite.options import DOMAIN


def _plain(g: Expansion, *inputs: Term) -> Term:
    """The op on bare integers. The result of an inner op has no quantisation, so this does not come back here."""
    expand = declaration(DOMAIN, g.op, 1).expand
    assert expand is not None
    result = expand(g, *(x if x.quantization is None else g.add("Identity", x) for x in inputs))
    return result if isinstance(result, Term) else result[0] or Term()


@form("PAD", "PADV2")
def pad(g: Expansion, x: Term, paddings: Term, value: Term | None = None) -> Term:
    if value is not None:
        return _plain(g, x, paddings, value)
    y, pads = kept_steps(g, x), integers(paddings, 2 * len(shape_of(x)))
    if min(pads, default=0) < 0:
        raise InvalidError(f"paddings {pads} must not be negative")
    return g.add("Pad", x, int64s(*pads[::2], *pads[1::2]), np.array(y.zero, y.dtype))


@form("SPACE_TO_BATCH_ND")
def space_to_batch(g: Expansion, x: Term, *others: Term) -> Term:
    """It pads with the zero point. The subtraction may wrap, and the addition then wraps back."""
    zero = np.array(kept_steps(g, x).zero, x.dtype)
    return g.add("Add", _plain(g, g.add("Sub", x, zero), *others), zero)


def _rescaled(g: Expansion, x: Term, y: Steps) -> Term:
    given = input_steps(x, (y.dtype.name,))
    if given == y:
        return x
    factor = given.scale * (1 / y.scale)
    return tabulated(g, x, y.dtype, lambda q: y.stored(rounded(q.astype(np.float32) * factor - given.zero * factor)))


@form("CONCATENATION")
def concatenation(g: Expansion, *inputs: Term) -> Term:
    if g.attrs["fused_activation_function"] != "NONE":
        raise UnsupportedError("its fused_activation_function must be NONE for quantised inputs")
    y = kept_steps(g, inputs[0])
    return g.add("Concat", *(_rescaled(g, x, y) for x in inputs), axis=g.attrs["axis"])


@form("EMBEDDING_LOOKUP")
def embedding_lookup(g: Expansion, ids: Term, table: Term) -> Term:
    """A float output is dequantised, with one scale or one for each row. Old files store int8 as uint8."""
    if g.stated[0].dtype not in (None, np.float32):
        return _plain(g, ids, table)
    scales, _ = spread(table, table.quantization, dtype_of(table), f"table {table.name!r}", 0)
    if scales.ndim not in (0, len(shape_of(table))):
        raise UnsupportedError(f"table {table.name!r} must have one scale, or one for each row")
    rows = cast(g, _plain(g, ids, cast(g, table, np.int8)), np.float32)
    return g.add("Mul", rows, _plain(g, ids, g.constant(scales)) if scales.ndim else scales)
