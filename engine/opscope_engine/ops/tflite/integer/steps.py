"""The checked scale and zero point of an op's inputs and output, and the limits that an activation sets."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.ops import fixed  # noqa: F401
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.fixed import widening  # noqa: F401
from opscope_engine.ops.fixed.rescale import Rescale, Rounding, rounded
from opscope_engine.ops.operands import cast, dtype_of
from opscope_engine.ops.tflite.operands import CLAMPS, fused_activation
from opscope_engine.tensors import Array, DType, Quantization

BYTES = ("int8", "uint8")
SHORTS = (*BYTES, "int16")
PACKED = ("int2", "int4")


def is_quantised(x: Term) -> bool:
    """A bias has a scale too, but is never alone; an index may have one left over from its converter."""
    return x.quantization is not None and x.dtype is not None and x.dtype.name in (*SHORTS, *PACKED)


def as_bytes(g: Expansion, weights: Term) -> Term:
    return g.add("FixedWiden", weights) if dtype_of(weights).name in PACKED else cast(g, weights, np.int8)


@dataclass(frozen=True)
class Steps:
    """What the integers of a tensor with one scale mean."""

    scale: float
    zero: int
    dtype: DType

    @property
    def single_scale(self) -> np.float32:
        return np.float32(self.scale)

    @property
    def limits(self) -> tuple[int, int]:
        info = np.iinfo(self.dtype)
        return info.min, info.max

    def limits_of(self, activation: str) -> tuple[int, int]:
        """The stored values that one of `CLAMPS` lets through."""
        low, high = (
            limit if bound is None else int(self.stored(rounded(bound / self.single_scale)))
            for bound, limit in zip(CLAMPS[activation], self.limits, strict=True)
        )
        return low, high

    def real(self, stored: Array) -> Array:
        return self.single_scale * (stored - self.zero).astype(np.float32)

    def stored(self, steps: Any) -> Array:
        """Whole steps from zero, as they are stored. NaN gives the lowest value."""
        low, high = self.limits
        return np.fmin(np.fmax(steps + self.zero, low), high).astype(np.int64)


def checked(quantization: Quantization | None, dtype: DType, what: str, least: float = 1e-38) -> tuple[Array, Array]:
    """The scales as float32, and the zero points."""
    if quantization is None or not quantization.scale:
        raise InvalidError(f"{what} needs a scale and a zero point, as the op is quantised")
    scales, zeros = np.array(quantization.scale, np.float32), np.array(quantization.zero_point, np.int64)
    if len(zeros) not in (1, len(scales)):
        raise InvalidError(f"{what} has {len(scales)} scales, but {len(zeros)} zero points")
    if not least <= scales.min() <= scales.max() < np.inf:
        raise InvalidError(f"the scale of {what} must be positive and finite")
    limits = np.iinfo("int8" if dtype.name in PACKED else dtype)
    if zeros.min() < limits.min or zeros.max() > limits.max:
        raise InvalidError(f"the zero point of {what} does not fit {dtype.name}")
    return scales, zeros


def _steps(quantization: Quantization | None, dtype: DType, what: str, allowed: tuple[str, ...]) -> Steps:
    if dtype.name not in allowed:
        raise ShapeError(f"{what} is {dtype.name}, but must be {' or '.join(allowed)} here, as the op is quantised")
    scales, zeros = checked(quantization, dtype, what)
    if len(scales) > 1:
        raise UnsupportedError(f"{what} has a scale for each channel, but may have only one")
    return Steps(float(scales[0]), int(zeros[0]), dtype)


def input_steps(x: Term, allowed: tuple[str, ...] = SHORTS) -> Steps:
    return _steps(x.quantization, dtype_of(x), f"input {x.name!r}", allowed)


def output_steps(g: Expansion, like: Steps, also: tuple[str, ...] = ()) -> Steps:
    """The output has the dtype of `like`, unless it is stated to have one of `also`."""
    stated = g.stated[0]
    dtype = like.dtype if stated.dtype is None else stated.dtype
    return _steps(stated.quantization, dtype, "its output", tuple(dict.fromkeys((like.dtype.name, *also))))


def kept_steps(g: Expansion, x: Term) -> Steps:
    """Those of the output of an op that does not rescale. They need not be stated."""
    given = input_steps(x)
    return given if g.stated[0].quantization is None else output_steps(g, given)


def fused_limits(g: Expansion, y: Steps) -> tuple[int, int]:
    name = fused_activation(g)
    return y.limits if name == "NONE" else y.limits_of(name)


def rescale_to(g: Expansion, y: Steps, factors: Any, rounding: Rounding = Rounding.TWICE) -> Rescale:
    """With the op's fused activation, if it has one."""
    return Rescale(np.asarray(factors, np.float64), y.zero, *fused_limits(g, y), y.dtype, rounding)


def tabulated(g: Expansion, x: Term, dtype: Any, function: Any) -> Term:
    return g.add("FixedTable", x, function=function, dtype=np.dtype(dtype))
