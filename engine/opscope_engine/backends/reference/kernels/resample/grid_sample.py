"""GridSample. `onnx.reference` visits one element at a time, and is wrong for cubic samples past the border."""

from itertools import product

import numpy as np

from opscope_engine.backends.reference.kernels.resample.resize import cubic_weights
from opscope_engine.backends.reference.overrides import Use, along, override, wide
from opscope_engine.tensors import Array

_FAR = 2.0**40


def _pixels(use: Use, indices: Array, size: int) -> Array:
    """The pixel that stands at each index, or -1 for a zero."""
    if use.attrs["padding_mode"] == "zeros":
        return np.where(indices < size, np.maximum(indices, -1), -1)
    if use.attrs["padding_mode"] == "border":
        return indices.clip(0, size - 1)
    forwards = np.arange(size)
    there_and_back = np.concatenate([forwards, forwards[-2:0:-1] if use.attrs["align_corners"] else forwards[::-1]])
    return there_and_back[indices % len(there_and_back)]


def _taps(use: Use, coordinates: Array, size: int) -> list[tuple[Array, Array]]:
    """Along one axis: each tap's pixels and weights. Positions have the grid's precision, which decides ties."""
    shifted: Array = coordinates.astype(np.float64 if coordinates.itemsize == 8 else np.float32) + 1
    positions = wide(shifted / 2 * (size - 1) if use.attrs["align_corners"] else (shifted * size - 1) / 2)
    positions = np.fmin(np.fmax(positions, -_FAR), _FAR)
    if use.attrs["mode"] == "nearest":
        return [(_pixels(use, np.rint(positions).astype(np.int64), size), np.ones(positions.shape))]
    cubic, taps = "cubic" in use.attrs["mode"], []
    for offset in (-1, 0, 1, 2) if cubic else (0, 1):
        indices = np.floor(positions).astype(np.int64) + offset
        distance = np.abs(positions - indices)
        taps.append((_pixels(use, indices, size), cubic_weights(distance, -0.75) if cubic else 1 - distance))
    return taps


@override("GridSample", when=lambda use: use.dtype.kind not in "Oc")
def grid_sample(use: Use, x: Array, grid: Array) -> Array:
    axes = [_taps(use, grid[..., -1 - axis], size) for axis, size in enumerate(x.shape[2:])]
    # A zero after the last pixel of each axis is what the index -1 finds.
    padded = np.pad(np.moveaxis(wide(x), 1, -1), [(0, 0), *[(0, 1)] * len(axes), (0, 0)])
    images, y = along(np.arange(len(x)), 0, grid.ndim - 1), np.zeros(())
    for corner in product(*axes):
        pixels, weights = zip(*corner, strict=True)
        y = y + padded[images, *pixels] * np.prod(weights, 0)[..., None]
    return np.moveaxis(y, -1, 1)
