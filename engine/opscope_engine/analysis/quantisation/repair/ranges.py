"""What values each activation takes, and the grids that suit them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from opscope_engine.analysis.quantisation.grids import Grid, spanning
from opscope_engine.tensors import Array

_BINS = 512
_HEADROOM = 2.0
"""In 16 bits, one is spent on values beyond those that the samples showed."""


@dataclass(frozen=True)
class Spread:
    """A histogram of all but the zeros, which every grid holds exactly."""

    values: Array
    counts: Array
    low: float
    high: float
    usual: float
    """The median size."""


def spread_of(array: Array) -> Spread:
    flat = array.ravel("K")
    flat = flat[(flat != 0) & np.isfinite(flat)]
    low, high = float(flat.min(initial=0)), float(flat.max(initial=0))
    if flat.size <= _BINS:
        values, counts = flat.astype(np.float64), np.ones(flat.size)
    else:
        counts = np.bincount(
            (flat * np.float32(_BINS / (high - low)) - low * _BINS / (high - low)).astype(np.int32).clip(0, _BINS - 1),
            minlength=_BINS,
        )
        values = low + (np.arange(_BINS) + 0.5) * (high - low) / _BINS
    some = np.abs(flat[:: flat.size // _BINS + 1])
    return Spread(values[counts > 0], counts[counts > 0], low, high, float(np.median(some)) if some.size else 0.0)


def joined(spreads: Sequence[Spread]) -> Spread:
    return Spread(
        np.concatenate([each.values for each in spreads]),
        np.concatenate([each.counts for each in spreads]),
        min(each.low for each in spreads),
        max(each.high for each in spreads),
        min((each.usual for each in spreads if each.usual), default=0.0),
    )


def with_tails(samples: Sequence[Spread]) -> Spread:
    """One tensor's samples joined, and a value beyond each end, where those of other samples will come.

    A range that is fitted to few values would else clip them. Among many values, two more change little.
    """
    lows, highs = np.array([(each.low, each.high) for each in samples]).T
    ends = np.array([end + (end - np.median(each)) / 2 for end, each in ((lows.min(), lows), (highs.max(), highs))])
    return joined([*samples, Spread(ends, np.ones(2), float(ends[0]), float(ends[1]), 0.0)])


def squared_error(spread: Spread, grid: Grid) -> float:
    (low, high), step = grid.range, float(grid.scale)
    beyond = np.maximum(spread.values - high, low - spread.values).clip(0)
    return float(np.sum(spread.counts * (beyond**2 + step**2 / 12)))


def candidates(spread: Spread, like: Grid, is_symmetric: bool) -> list[Grid]:
    """The grid with the least squared error, and the one that clips nothing, since a net may live on its outliers."""

    def grid(low: float, high: float) -> Grid:
        return spanning(low, high, like.dtype, is_symmetric)

    shares, low, high = np.geomspace(1 / 16, 1, 33), spread.low, spread.high
    high = min(
        shares * high,
        key=lambda each: squared_error(spread, grid(-each if is_symmetric and high > -low else low, each)),
    )
    low = min(shares * low, key=lambda each: squared_error(spread, grid(each, high)))
    tight, whole = grid(low, high), grid(spread.low, spread.high)
    return [tight, whole] if whole.scale > 1.1 * tight.scale else [tight]


def wide_grid(spread: Spread, like: Grid, bounds: tuple[float, float] | None) -> Grid | None:
    """`None` where 16 bits would not do either, as under an attention mask."""
    low, high = (_HEADROOM * each for each in (min(spread.low, like.range[0] / _HEADROOM), spread.high))
    low, high = (max(low, bounds[0]), min(high, bounds[1])) if bounds else (low, high)
    if max(-low, high) > 2**12 * spread.usual:
        return None
    return spanning(low, high, np.dtype(np.uint16 if like.dtype.kind == "u" else np.int16), False)


def is_symmetric(grids: Mapping[str, Grid]) -> bool:
    """Whether a net's activations all have the zero point 0, as some runtimes demand."""
    return all(grid.dtype.kind == "i" and not grid.zero.any() for grid in grids.values())
