"""Outputs whose numbers are the result: an embedding, a signal, plain values."""

import math

import numpy as np

from opscope_engine.analysis.compare.values import Values, differing, peak, rms
from opscope_engine.analysis.compare.verdict.limits import lost_values
from opscope_engine.analysis.compare.verdict.metrics import finite_parts
from opscope_engine.analysis.compare.verdict.results.kinds import class_axis
from opscope_engine.analysis.compare.verdict.results.result import Judgement
from opscope_engine.units import counted

LEAST_SQNR = {"float32": 30.0, "float16": 25.0, "bfloat16": 15.0, "int8": 10.0}
"""In dB, where the user states no budget."""

_SPIKE = 0.25
"""In float32, one element that is wrong by this share of the peak is a change, however large the tensor."""

_PROBABILITY_STEP = 1 / 128
_WORST_ROW = 5


def is_exact(values: Values) -> bool:
    """Whether these are counts, indices, flags or text. Bytes without a scale are pixels, or rounded numbers."""
    return not values.is_real and values.stored.dtype not in (np.int8, np.uint8)


def judge_values(ours: Values, theirs: Values, precision: str, least_sqnr: float) -> Judgement:
    if is_exact(theirs):
        count = np.count_nonzero(differing(ours, theirs))
        text = f"they differ in {count:,} of {counted(theirs.stored.size, 'element')}" if count else "they are equal"
        return Judgement(bool(count), text)
    finite = finite_parts(ours.real(), theirs.real())
    assert finite is not None
    a, b = finite
    # A scale that leaves the output only a few levels excuses nothing.
    step = min(max(ours.step, theirs.step), max(peak(b) / 8, _PROBABILITY_STEP)) if theirs.is_real else 1.0
    unexplained = np.maximum(np.abs(a - b) - 1.01 * step, 0)
    if rms(unexplained) > rms(b) * 10 ** (-least_sqnr / 20):
        return Judgement(True, f"the SQNR is under {least_sqnr:.3g} dB")
    if size := lost_values(a, b):
        return Judgement(True, f"the values up to {size:.2g} are wrong, beside much larger ones")
    if precision == "float32" and least_sqnr >= LEAST_SQNR[precision] and peak(unexplained) > _SPIKE * peak(b):
        index = list(map(int, np.unravel_index(unexplained.argmax(), a.shape)))
        return Judgement(True, f"element {index} is {a[tuple(index)]:.3g} here and {b[tuple(index)]:.3g} there")
    if rms(a - b) > rms(b) * 10 ** (-least_sqnr / 20):
        return Judgement(False, f"beyond one quantisation step, the SQNR is at least {least_sqnr:.3g} dB")
    return Judgement(False, f"the SQNR is at least {least_sqnr:.3g} dB")


def judge_embedding(ours: Values, theirs: Values, least_sqnr: float) -> Judgement:
    """By the cosine of each vector: an error of that SQNR, as a share of the power, is what it may lose on average."""
    a, b = (np.atleast_1d(np.nan_to_num(side.real(), posinf=0, neginf=0)) for side in (ours, theirs))
    axis = class_axis(b.shape)
    with np.errstate(all="ignore"):
        cosines = (a * b).sum(axis) / np.linalg.norm(a, axis=axis) / np.linalg.norm(b, axis=axis)
    cosines = np.where((a == b).all(axis), 1.0, np.nan_to_num(cosines))
    least, mean, loss = float(cosines.min()), float(cosines.mean()), math.pow(10, -least_sqnr / 10)
    text = f"the cosine is {mean:z.4f}" + (f" on average, and {least:z.4f} at least" if cosines.size > 1 else "")
    return Judgement(1 - mean > loss or 1 - least > _WORST_ROW * loss, text, {"cosine": mean, "least_cosine": least})
