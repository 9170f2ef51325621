"""The primitive QuantisedLstmSteps, but for the arithmetic of its cell, which each backend brings."""

from collections.abc import Callable

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.tensors import Array


def _in_steps(h: Array) -> tuple[Array, np.float32]:
    """DynamicQuantizeLinear's bytes less their zero point, and its scale."""
    low, high = h.min(initial=0), h.max(initial=0)
    scale = np.float32(1) if low == high else (high - low) / np.float32(255)
    zero = np.rint(-low / scale)
    return np.clip(np.rint(h / scale), -zero, 255 - zero).astype(np.int32), scale


def checked_lengths(lengths: Array, steps: int) -> Array:
    """A recurrent op's `sequence_lens`, as dense int64."""
    if ((lengths < 0) | (lengths > steps)).any():
        raise InvalidError(f"sequence_lens {lengths.tolist()} must lie between 0 and the input's {steps} steps")
    return np.array(lengths, np.int64)


def run_steps(
    gates: Array,
    scale: Array,
    lengths: Array | None,
    states: tuple[Array | None, Array | None],
    multiply: Callable[[Array], Array],
    advance: Callable[[Array, Array, Array, Array, Array], None],
) -> list[Array]:
    """`multiply` gives the integer sums of a rounded state. `advance(live, gates, recurrent, h, c)` works in place."""
    steps, batch, rows = gates.shape
    lengths = np.full(batch, steps) if lengths is None else checked_lengths(lengths, steps)
    h, c = (np.zeros((batch, rows // 4), np.float32) if x is None else np.array(x, order="C") for x in states)
    y = np.zeros((steps, *h.shape), np.float32)
    for time in range(steps):
        live = time < lengths
        # A sequence that has ended gives zeros, so it has no say in the range.
        rounded, step = _in_steps(y[time - 1] if time else h)
        advance(live, gates[time].copy(), multiply(rounded).astype(np.float32) * (step * scale), h, c)
        y[time, live] = h[live]
    h[lengths == 0] = c[lengths == 0] = 0
    return [y, h, c]
