"""Ops that weigh each element against the total of its row: the softmaxes, and L2 normalisation."""

from collections.abc import Callable
from dataclasses import dataclass

from opscope_engine.ops.fixed.arithmetic import (
    Fixed,
    bit_length,
    halved,
    interpolated,
    inverse,
    inverse_root,
    logarithm,
    normalised,
    scaled,
    times,
)
from opscope_engine.tensors import Array


@dataclass(frozen=True, eq=False)
class RowFormula:
    """`y = clamp(finish(values[gap], *summarise(Σ terms[gap], settings)) + zero)`. The tables are int64.

    `gap` is how far an element lies below the peak of its row, or without `from_peak` below that of its dtype.
    """

    terms: Array
    values: Array
    summarise: Callable[[Fixed, Array], tuple[Fixed, Fixed]]
    finish: Callable[[Fixed, Fixed, Fixed], Fixed]
    settings: Array
    zero: int
    from_peak: bool = True


def softmax_summary(total: Fixed, settings: Array) -> tuple[Fixed, Fixed]:
    """`total` is Q12, and `settings[0]` the number of bits in the output."""
    share, count = inverse(total)
    return share, count + 12 - settings[0]


def softmax_finish(value: Fixed, share: Fixed, count: Fixed) -> Fixed:
    return halved(times(value, share), count)


def wide_softmax_summary(total: Fixed, settings: Array) -> tuple[Fixed, Fixed]:
    """`settings` is the table of `1 / (1 + x)`."""
    length = bit_length(total)
    position = (((normalised(total, length) >> 1) + 2**13) >> 14) - 3 * 2**15
    return interpolated(settings, position - (position == 2**15)), length - 1


def wide_softmax_finish(value: Fixed, share: Fixed, count: Fixed) -> Fixed:
    return (value * share + ((1 << count) >> 1)) >> count


def log_softmax_summary(total: Fixed, settings: Array) -> tuple[Fixed, Fixed]:
    """From Q5 to steps of 1/16 there are 22 bits to drop."""
    return logarithm(total), 22


def log_softmax_finish(value: Fixed, log_total: Fixed, count: Fixed) -> Fixed:
    return halved(value - log_total, count)


def length_summary(total: Fixed, settings: Array) -> tuple[Fixed, Fixed]:
    """`settings[0]` is added to the exponent."""
    mantissa, exponent = inverse_root(total)
    return mantissa, exponent + settings[0]


def length_finish(value: Fixed, mantissa: Fixed, exponent: Fixed) -> Fixed:
    return scaled(value, mantissa, exponent)
