"""Paddle-Lite's two kinds of quantisation. Both are symmetric: `real = scale × stored`.

Packed weights are int8 or int16 with a scale for each channel, and are computed with as floats. An op with
`enable_int8` computes on integers, and has its scales as attributes.
"""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast, rank_of, shape_of
from opscope_engine.ops.paddle.terms import axis_of
from opscope_engine.tensors import TensorInfo

KERNEL_ALIAS = "kernel_alias"
"""Where the choice of kernel decides the result, the node has that part of the kernel's name as this attribute."""

INT8_OUT = ("int8_out", "int8out")
_LIMIT = 127


def int8_attributes(*slots: str) -> dict[str, Attribute]:
    scales = {f"{slot}0_scale": Attribute("floats") for slot in slots}
    return {"enable_int8": Attribute("int", is_flag=True), KERNEL_ALIAS: Attribute("string"), **scales}


def is_packed_weight(x: Term | TensorInfo) -> bool:
    return x.quantization is not None and x.quantization.axis is not None and x.dtype in (np.int8, np.int16)


def unpacked(g: Expansion, x: Term) -> Term:
    assert x.quantization is not None
    if any(x.quantization.zero_point):
        raise UnsupportedError(f"input {x.name!r} has a zero point, which Paddle-Lite's weights cannot have")
    return rescaled(g, x, x.quantization.scale, x.quantization.axis or 0)


def rescaled(g: Expansion, x: Term, scales: Sequence[float], axis: int) -> Term:
    """Integers as real values, by one scale, or one for each index along `axis`."""
    axis = axis_of(x, axis)
    size = (*shape_of(x), 1)[axis]
    if isinstance(size, int) and len(scales) not in (1, size):
        raise ShapeError(f"{x.name!r} has {size} channels, but {len(scales)} scales")
    factors = np.array(scales, np.float32).reshape([-1 if other == axis else 1 for other in range(rank_of(x))])
    return g.add("Mul", cast(g, x, np.float32), factors)


def scales_of(g: Expansion, slot: str) -> tuple[float, ...]:
    if not (scales := g.attrs.get(f"{slot}0_scale")):
        raise InvalidError(f"its {slot} is int8, so it needs the attribute '{slot}0_scale'")
    return scales


def as_real(g: Expansion, x: Term, slot: str, axis: int = 0) -> Term:
    return rescaled(g, x, scales_of(g, slot), axis) if x.dtype == np.int8 else x


def product_scales(g: Expansion, data: str, weights: str) -> list[float]:
    """What turns a sum of products of the two slots' integers into a real value."""
    with np.errstate(all="ignore"):
        return (np.array(scales_of(g, weights), np.float32) * np.float32(scales_of(g, data)[0])).tolist()


def quantized(g: Expansion, x: Term, scale: float) -> Term:
    """Halves round away from zero, and -128 is not used."""
    with np.errstate(all="ignore"):
        steps = g.add("Clip", g.add("Mul", x, np.float32(1) / np.float32(scale)), -_LIMIT, _LIMIT)
    return cast(g, g.add("Add", steps, g.add("Mul", g.add("Sign", steps), 0.5)), np.int8)


def as_stored(g: Expansion, y: Term, slot: str) -> Term:
    """The result in the form that the node's kernel gives it."""
    return quantized(g, y, scales_of(g, slot)[0]) if g.attrs.get(KERNEL_ALIAS) in INT8_OUT else y
