"""From integer sums to the steps of an output."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from opscope_engine.ops.fixed.arithmetic import scaled
from opscope_engine.tensors import Array, DType


def rounded(x: Any) -> Array:
    """Half away from zero, as C's `round` does."""
    whole = np.trunc(x)
    return whole + np.trunc(2 * (x - whole))


def split(factor: Any) -> tuple[Array, Array]:
    """A mantissa of 31 bits and an exponent, such that `factor = mantissa × 2**(exponent − 31)`."""
    fraction, exponent = np.frexp(np.asarray(factor, np.float64))
    mantissa = rounded(fraction * 2**31).astype(np.int64)
    carry = (mantissa == 2**31).astype(np.int64)
    mantissa, exponent = mantissa >> carry, exponent + carry
    vanishes = exponent < -31
    # Beyond 31 no bit of a sum would be left, and a shift would be undefined.
    return np.where(vanishes, 0, mantissa), np.where(vanishes, 0, np.minimum(exponent, 31))


def multiplied(x: Array, factor: Any) -> Array:
    """`x × factor`, in fixed point."""
    return scaled(x, *split(factor))


class Rounding(Enum):
    TWICE = "at bit 31, half up, and then at the shift, half away from zero"
    WIDE = "once, half up, with a mantissa of 15 bits"
    REAL = "once, half away from zero, in float64"


@dataclass(frozen=True, eq=False)
class Rescale:
    """`clamp(sum × factor + zero, low, high)`. There is one factor, or one for each index of the last axis."""

    factors: Array
    zero: int
    low: int
    high: int
    dtype: DType
    rounding: Rounding = Rounding.TWICE
    divisor: int = 1
    """For a mean. It divides the mantissa, which is then not normalised again."""

    def parts(self) -> tuple[Array, Array]:
        """Mantissas and exponents. If it is `WIDE`, mantissas and the bits to drop."""
        mantissas, exponents = split(self.factors)
        room = np.minimum(self.divisor.bit_length() - 1, np.minimum(31 + exponents, 32))
        mantissas, exponents = (mantissas << room) // self.divisor, exponents - room
        if self.rounding is Rounding.WIDE:
            return np.minimum((mantissas + 2**15) >> 16, 2**15 - 1), np.maximum(15 - exponents, 1)
        return mantissas, exponents

    def __call__(self, sums: Array) -> Array:
        sums = sums.astype(np.int64)
        if self.rounding is Rounding.REAL:
            steps = rounded(sums * self.factors)
        elif self.rounding is Rounding.WIDE:
            mantissas, dropped = self.parts()
            steps = (sums * mantissas + (1 << (dropped - 1))) >> dropped
        else:
            steps = scaled(sums, *self.parts())
        return np.clip(steps + self.zero, self.low, self.high).astype(self.dtype).reshape(sums.shape)
