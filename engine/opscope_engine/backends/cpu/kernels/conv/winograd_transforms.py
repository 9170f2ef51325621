"""The three transforms of Winograd's F(2, 3) and F(4, 3), along one axis.

They evaluate and interpolate polynomials at 0, at infinity, and at pairs of points ±p. The product of the `p` is 1.
Points near 1 keep the rounding error down: these give about a third of that of the usual ±1 and ±2.
"""

import math
from typing import Any

import numpy as np

from opscope_engine.backends.cpu.simd.vector_code import Code, Tile, operation
from opscope_engine.tensors import Array

_POINTS = {2: (1.0,), 4: (2 / 3, 3 / 2)}
"""By the number of outputs."""


def filter_transform(side: int) -> Array:
    """`[side + 2, 3]`"""
    points = [0.0, *(sign * point for point in _POINTS[side] for sign in (1, -1))]
    rows = [np.array([1, p, p * p]) / math.prod(p - other for other in points if other != p) for p in points]
    return np.array([*rows, [0, 0, 1]])


def _plus_times(code: Code, total: Any, factor: float, vector: Any) -> Any:
    if abs(factor) == 1:
        return (code.builder.fadd if factor > 0 else code.builder.fsub)(total, vector)
    return code.multiply_add(code.splat(code.vector.element(factor)), vector, total)


def _by_columns(code: Code, tile: Any, transform: Any) -> Any:
    vectors, across = code.split(tile), code.tile.across
    columns = [transform(*vectors[first::across]) for first in range(across)]
    return code.join([vector for row in zip(*columns, strict=True) for vector in row])


@operation()
def of_inputs(code: Code, tile: Any) -> Any:
    """From `side + 2` rows of pixels to as many rows of values at the points."""
    builder = code.builder

    def four(d0: Any, d1: Any, d2: Any, d3: Any) -> list[Any]:
        return [builder.fsub(d2, d0), builder.fadd(d2, d1), builder.fsub(d2, d1), builder.fsub(d3, d1)]

    def six(d0: Any, d1: Any, d2: Any, d3: Any, d4: Any, d5: Any) -> list[Any]:
        middle = -sum(point**2 for point in _POINTS[4])
        rows = [_plus_times(code, builder.fadd(d0, d4), middle, d2)]
        for point in _POINTS[4]:
            even, odd = _plus_times(code, d4, -(point**-2), d2), _plus_times(code, d3, -(point**-2), d1)
            rows += [_plus_times(code, even, point, odd), _plus_times(code, even, -point, odd)]
        return [*rows, _plus_times(code, builder.fadd(d1, d5), middle, d3)]

    return _by_columns(code, tile, four if code.tile.rows == 4 else six)


@operation(lambda tile: Tile(tile.element, tile.rows - 2, tile.width))
def of_products(code: Code, tile: Any) -> Any:
    """From `side + 2` rows of products at the points to `side` rows of outputs."""
    side, builder = code.tile.rows - 2, code.builder

    def interpolate(at_zero: Any, *others: Any) -> list[Any]:
        rows = [at_zero, *[None] * (side - 2), others[-1]]
        for point, plus, minus in zip(_POINTS[side], others[:-1:2], others[1::2], strict=True):
            parts = builder.fadd(plus, minus), builder.fsub(plus, minus)
            for power, row in enumerate(rows):
                if row is None:
                    rows[power] = builder.fmul(code.splat(code.vector.element(point**power)), parts[power % 2])
                else:
                    rows[power] = _plus_times(code, row, point**power, parts[power % 2])
        return rows

    return _by_columns(code, tile, interpolate)
