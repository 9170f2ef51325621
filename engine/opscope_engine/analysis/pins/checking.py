"""Which tensors have moved since they were pinned.

A fixed limit cannot know that a sum cancels, or that a value lies on the edge of a rounding or of a sort, where another
CPU tips it over and all later tensors follow. So when a tensor fails the limit, the net runs again with rounding noise
added at each node, and the tensor is cleared if the noise moves it about as much.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial

import numpy as np

from opscope_engine.analysis.compare.runner import Runner, Watch
from opscope_engine.analysis.compare.values import Values, peak, rms
from opscope_engine.analysis.compare.verdict.limits import EXACT, SUMMING, TOLERANCES, local_peaks
from opscope_engine.analysis.pins.sketches import Sketch, sketch, stretch_length, stretch_sums
from opscope_engine.containers import joined
from opscope_engine.graph import Node
from opscope_engine.tensors import Array, is_floating, shape_text

_NOISE = {"float64": 2.0**-49, "float32": 2.0**-20, "float16": 2.0**-10, "bfloat16": 2.0**-7}
_PROBES = 3
"""Each is run with both signs, so that a value on an edge falls off it in one of the two."""

_MARGIN = 3.0
_MOST_CANCELLED = 16.0
_FLOOR = 0.01
_SIGMAS = 4.0
"""A signed sum of errors that are each within their limit stays below this many times its typical size."""


class Checker:
    """`tensors` is the present run."""

    def __init__(
        self, runner: Runner, tensors: Mapping[str, Array], pins: Mapping[str, Sketch], tolerance: float | None
    ) -> None:
        self._runner, self._tensors, self._pins, self._tolerance = runner, tensors, pins, tolerance

    def movement(self, name: str) -> str:
        """How a tensor differs from its pin, or nothing if it holds."""
        pinned, now = self._pins[name], self._sketch(name, self._tensors[name])
        if now.dtype != pinned.dtype:
            return f"was {pinned.dtype} and is {now.dtype}"
        if now.shape != pinned.shape:
            is_on_edge = any(probe.shape == pinned.shape for probe in self._probes(name))
            return "" if is_on_edge else f"had the shape {shape_text(pinned.shape)} and has {shape_text(now.shape)}"
        if now.oddities != pinned.oddities:
            return "has NaN or infinity where it had none, or the reverse"
        values = self._runner.wiring.values(name, joined(self._tensors[name]))
        distances = _distances(now, pinned)
        excess = np.maximum(distances - self._limits(values, pinned), 0)
        beyond = self._unexplained(name, now, excess, values.is_real) if excess.any() else np.False_
        if not beyond.any():
            return ""
        worst = int(np.argmax(np.where(beyond, distances, 0)))
        if now.sums.size < values.stored.size:
            return f"moved by about {rms(distances):.1g} (RMS)" if values.is_real else "has other values"
        place = [int(index) for index in np.unravel_index(worst, now.shape)]
        where = f"moved in {np.count_nonzero(beyond):,} of {beyond.size:,} values, most at {place}"
        is_readable = now.dtype != "string"
        return f"{where}, from {pinned.sums[worst]:.6g} to {now.sums[worst]:.6g}" if is_readable else where

    def _sketch(self, name: str, array: Array) -> Sketch:
        return sketch(self._runner.wiring.values(name, joined(array)), max(self._pins[name].sums.size, 1))

    def _limits(self, values: Values, pinned: Sketch) -> Array | float:
        """Each value is held to the smallest of the rows, columns and channels that it lies in."""
        if not values.is_real or not pinned.sums.size:
            return 0.0
        usual = TOLERANCES.get(pinned.dtype, TOLERANCES["float32"])
        size = np.abs(np.nan_to_num(values.real(), posinf=0, neginf=0))
        local = local_peaks(size) / (peak(size) or 1.0)
        length = stretch_length(size.size, pinned.sums.size)
        typical = np.sqrt(stretch_sums(np.square(local + _FLOOR).ravel(), pinned.sums.size) / length)
        share = usual if self._tolerance is None else self._tolerance
        return share * peak(size) * typical * min(np.sqrt(length), _SIGMAS)

    def _unexplained(self, name: str, now: Sketch, excess: Array, is_real: bool) -> Array:
        """Where the excess over the limits is more than noise gives, in the worst value or in all together."""
        moves = [_distances(probe, now) for probe in self._probes(name) if probe.shape == now.shape]
        if not moves:
            return excess > 0
        if not is_real:
            # A tie excuses the indices that it leads to, and no others.
            return (excess > 0) & ~np.any(moves, axis=0)
        if rms(excess) > _MARGIN * max(map(rms, moves)):
            return excess > 0
        return excess > _MARGIN * max(map(peak, moves))

    def _probes(self, name: str) -> Iterator[Sketch]:
        """A tolerance of 0 asks for the same values, with no excuse."""
        return (run[name] for run in (self._noisy_runs if self._tolerance != 0 else ()) if name in run)

    @cached_property
    def _noisy_runs(self) -> list[dict[str, Sketch]]:
        wiring = self._runner.wiring
        feeds = {name: array for name, array in self._tensors.items() if name not in wiring.producers}
        runs = []
        for seed in range(_PROBES):
            for sign in (1, -1):
                shake = partial(self._shaken, np.random.default_rng(seed), sign)
                tensors = self._runner.run(wiring.nodes, feeds, Watch(), shake)
                runs.append({name: self._sketch(name, tensors[name]) for name in self._pins if name in tensors})
        return runs

    def _shaken(self, random: np.random.Generator, sign: int, node: Node, name: str, array: Array) -> Array:
        wiring = self._runner.wiring
        family = wiring.families[node.name]
        if not is_floating(array.dtype) or family in (*EXACT, "Quantization") or name in wiring.steady:
            return array
        with np.errstate(all="ignore"):
            numbers = array.astype(np.float64)
            size = np.abs(np.nan_to_num(numbers, posinf=0, neginf=0))
            # Whole numbers are sizes, counts and pixels, on which all CPUs agree.
            if np.array_equal(size, np.rint(size)):
                return array
            reach = size + _cancelled(numbers, size, family) if family in SUMMING else size
            noise = sign * _NOISE.get(array.dtype.name, 0.0) * random.uniform(-1, 1, array.shape)
            return np.asarray(numbers + reach * noise).astype(array.dtype)


def _cancelled(sums: Array, size: Array, family: str) -> Array:
    """How large the terms of small sums may have been. Where none is negative, as with energies, little cancels."""
    # The matrices of a batch do not mix, so a quiet frame gets none of a loud one's noise.
    axes = (-2, -1) if family == "MatMul" and size.ndim > 2 else None
    typical = np.sqrt(np.square(size).mean(axes, keepdims=True))
    return typical * (size > 0) if (sums < 0).any() else np.minimum(typical, _MOST_CANCELLED * size)


def _distances(a: Sketch, b: Sketch) -> Array:
    with np.errstate(over="ignore"):
        return np.abs(a.sums.astype(np.float64) - b.sums)
