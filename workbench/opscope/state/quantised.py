"""A quantised tensor in both its forms, integers and real values, and where a net states its scale."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import ml_dtypes
import numpy as np

from opscope.state.statistics import is_whole, short_text
from opscope_engine.errors import FeedError
from opscope_engine.graph import Analysis
from opscope_engine.graph.run_scales import quantization_of, scales_fit, writer_of
from opscope_engine.tensors import Array, Quantization, shape_text


@dataclass(frozen=True, eq=False)
class Quantised:
    """`stored` holds the integers or, in MNN's newer int8 form, the floats that they stand for."""

    stored: Array
    quantization: Quantization
    limits: tuple[int, int]
    """The lowest and highest integer, at which values are clipped."""

    @property
    def stores_integers(self) -> bool:
        return is_whole(self.stored.dtype)

    @cached_property
    def integers(self) -> Array:
        if self.stores_integers:
            return self.stored
        steps = np.nan_to_num(self.stored / self._along_axis(self.quantization.scale)) + self._zero_points
        return _read_only(np.clip(np.rint(steps), *self.limits), np.int8)

    @cached_property
    def real(self) -> Array:
        if not self.stores_integers:
            return self.stored
        steps = self.stored.astype(np.float64) - self._zero_points
        with np.errstate(over="ignore"):
            return _read_only(steps * self._along_axis(self.quantization.scale), np.float32)

    @cached_property
    def origin(self) -> int:
        """The integer that stands for 0, if all channels have the same, and else 0."""
        zero_points = set(self.quantization.zero_point)
        return zero_points.pop() if len(zero_points) == 1 else 0

    @cached_property
    def steps(self) -> Array:
        """The integers less `origin`, which a heat map colours as it does the real values."""
        if not self.origin:
            return self.integers
        return _read_only(self.integers.astype(np.float64) - self.origin, np.float32)

    @cached_property
    def clipped(self) -> tuple[int, int]:
        """How many lie at the lowest and the highest integer. An end that stands for 0, as after ReLU, is left out."""
        (lowest, highest), integers, zero = self.limits, self.integers, self._zero_points
        below, above = (integers <= lowest) & (zero != lowest), (integers >= highest) & (zero != highest)
        return int(np.count_nonzero(below)), int(np.count_nonzero(above))

    def storing(self, values: Array, are_real: bool) -> Array:
        """What the tensor must hold to stand for these real values, or integers. None is clipped in silence."""
        if are_real != self.stores_integers:
            return values
        if not scales_fit(self.quantization, values.shape) or values.ndim != self.stored.ndim:
            raise FeedError(f"expected the shape {shape_text(self.stored.shape)}, but got {shape_text(values.shape)}.")
        scale, zero = self._along_axis(self.quantization.scale), self._zero_points
        if not are_real:
            return _read_only((values - zero) * scale, self.stored.dtype.type)
        steps, (lowest, highest) = np.rint(values / scale) + zero, self.limits
        # A softmax's 1 lies one step past the highest integer.
        if (beyond := np.asarray(~((steps >= lowest - 1) & (steps <= highest + 1)))).any():
            low, high = (np.broadcast_to((end - zero) * scale, values.shape)[beyond][0] for end in self.limits)
            raise FeedError(
                f"{values[beyond][0]:g} does not fit: the tensor's real values run from {low:g} to {high:g}."
            )
        return _read_only(np.clip(steps, lowest, highest), self.stored.dtype.type)

    @property
    def _zero_points(self) -> Array:
        return self._along_axis(self.quantization.zero_point)

    def _along_axis(self, numbers: tuple[float, ...]) -> Array:
        shape = [1] * self.stored.ndim
        if len(numbers) > 1:
            shape[self.quantization.axis or 0] = -1
        return np.reshape(np.array(numbers, np.float64), shape)


def scales_text(quantization: Quantization) -> str:
    """`scale 0.5, zero point -128`, with ranges if there is a pair for each channel."""
    scale, zero_point = range_text(quantization.scale, short_text), range_text(quantization.zero_point, str)
    text = f"scale {scale}, zero point {zero_point}"
    return text if len(quantization.scale) < 2 else f"{text}, along axis {quantization.axis}"


def range_text(numbers: tuple[float, ...], text: Callable[[float], str]) -> str:
    return " … ".join(map(text, sorted({min(numbers), max(numbers)}))) if numbers else "none"


def _read_only(values: Array, dtype: type) -> Array:
    array: Array = np.asarray(values).astype(dtype)
    array.flags.writeable = False
    return array


def quantised(array: Array, quantization: Quantization | None, symmetric: bool = False) -> Quantised | None:
    """`None` where the scale cannot apply: files state scales for floats too, and scales of zero.

    A `symmetric` tensor leaves the lowest integer of a signed type unused.
    """
    if quantization is None or array.dtype == bool or not is_whole(array.dtype):
        return None
    if not scales_fit(quantization, array.shape):
        return None
    limits = ml_dtypes.iinfo(array.dtype)
    is_narrow = symmetric and limits.min < 0 and not any(quantization.zero_point) and not (array == limits.min).any()
    return Quantised(array, quantization, (int(limits.min) + is_narrow, int(limits.max)))


def quantised_in(graph: Analysis, name: str, array: Array, value_of: Callable[[str], Array | None]) -> Quantised | None:
    """A tensor of a run. `value_of` gives the others, since ONNX's scales are tensors too."""
    stated = graph.tensors[name].quantization if name in graph.tensors else None
    if stated is None and not is_whole(array.dtype):
        return None
    writer = writer_of(graph, name)
    if stated and writer and writer.domain == "mnn" and array.dtype.kind == "f":
        limits = writer.attrs.get("int8Range", ())
        return Quantised(array, stated, limits) if len(limits) == 2 and scales_fit(stated, array.shape) else None
    symmetric = name in graph.net.constants or (writer is not None and writer.domain in ("paddle", "mnn"))
    return quantised(array, quantization_of(graph, name, array, value_of), symmetric)
