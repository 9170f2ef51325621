"""Spectra. ONNX keeps a complex number as a last axis of two, so two primitives lead to complex64 and back."""

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, Slot
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import integers
from opscope_engine.ops.primitives import primitive
from opscope_engine.ops.rules.operands import operand
from opscope_engine.ops.tflite.table import op

_PAIRS = (Slot("pairs", "F", dtypes=(np.dtype(np.float32),)),)
_COMPLEX = (Slot("numbers", "C", dtypes=(np.dtype(np.complex64),)),)


def _without_pairs(call: Call) -> Value:
    shape = operand(call, 0).shape
    return Value(None if shape is None else shape[:-1])


def _with_pairs(call: Call) -> Value:
    shape = operand(call, 0).shape
    return Value(None if shape is None else (*shape, 2))


primitive(Declaration("PairsToComplex", "Shape", _PAIRS, _COMPLEX, {}, _without_pairs))
primitive(Declaration("ComplexToPairs", "Shape", _COMPLEX, _PAIRS, {}, _with_pairs))


def complex_of(g: Expansion, pairs: Term) -> Term:
    return g.add("PairsToComplex", pairs)


def part_of(g: Expansion, x: Term, part: int) -> Term:
    """0 is the real part, and 1 the imaginary."""
    return g.add("Gather", g.add("ComplexToPairs", x), part, axis=-1)


@op("RFFT2D", family="Signal", inputs="input fft_length", reads="fft_length", int32="fft_length")
def rfft2d(g: Expansion, x: Term, fft_length: Term) -> Term:
    """The spectrum of the last two axes, cut or padded to `fft_length`. The last keeps only its first half, and one."""
    height, width = lengths = integers(fft_length, 2)
    if min(lengths) < 1:
        raise InvalidError(f"fft_length must be at least 1, not {lengths}")
    rows = g.add("DFT", g.add("Unsqueeze", x, [-1]), width, -2, onesided=1)
    is_one_row = height == 1 and rows.shape is not None and rows.shape[-3:-2] == (1,)
    return complex_of(g, rows if is_one_row else g.add("DFT", rows, height, -3))


@op("REAL", "IMAG", family="UnaryOp", inputs="input")
def part(g: Expansion, x: Term) -> Term:
    """The real or the imaginary part of complex numbers."""
    return part_of(g, x, int(g.op == "IMAG"))


@op("COMPLEX_ABS", family="UnaryOp", inputs="input")
def complex_abs(g: Expansion, x: Term) -> Term:
    """The magnitude of complex numbers."""
    return g.add("ReduceL2", g.add("ComplexToPairs", x), [-1], keepdims=0)
