"""A tensor's stored values, and the real numbers that they stand for."""

import math
import zlib
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from opscope_engine.containers import is_container, joined, tensors_in
from opscope_engine.graph.run_scales import scales_fit
from opscope_engine.tensors import Array, DType, Quantization, is_floating

_SAMPLES = 8192
_MASK, _HALF_MASK, _WEAKEST_MASK = -1e30, -6e4, -9e3


@dataclass(frozen=True, eq=False)
class Values:
    stored: Array
    quantization: Quantization | None = None
    resolution: float = 0.0
    """For floats that are known to have been rounded: the distance between two that can occur."""
    bounds: tuple[float, float] | None = None
    """For dequantised floats: the least and the greatest that can occur."""
    container: Array | None = None
    """The sequence or empty optional whose elements these are."""

    @property
    def whole(self) -> Array:
        """As a node reads it."""
        return self.stored if self.container is None else self.container

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    @property
    def step(self) -> float:
        return max(map(abs, self.quantization.scale)) if self.quantization else self.resolution

    @property
    def is_real(self) -> bool:
        """Whether these are measurements, as opposed to indices, flags or text."""
        return self.quantization is not None or is_floating(self.stored.dtype)

    def real(self) -> Array:
        """As float64. A string becomes a number that is equal for equal strings."""
        if self.stored.dtype.kind in "OUS":
            codes = [zlib.crc32(str(item).encode(errors="replace")) for item in self.stored.flat]
            return np.array(codes, np.float64).reshape(self.shape)
        with np.errstate(all="ignore"):
            numbers = self.stored.astype(np.float64)
            if self.quantization is None:
                return numbers
            scale, zero = _parameters(self.quantization, numbers.ndim)
            return np.asarray((numbers - zero) * scale)


def described(stored: Array, quantization: Quantization | None, resolution: float = 0.0) -> Values:
    """Leaves out a quantisation that cannot apply: files state scales for floats too, and scales of zero."""
    if is_container(stored.dtype):
        tensors = tensors_in(stored)
        is_even = len({tensor.shape for tensor in tensors}) == 1
        return Values(np.stack(tensors) if is_even else joined(stored), container=stored)
    if quantization is None or stored.dtype.kind not in "iu" or not scales_fit(quantization, stored.shape):
        return Values(stored, None, resolution)
    return Values(stored, quantization)


def fits_float16(numbers: Array) -> bool:
    """Whether floats have been through float16: too many of them fit it for chance."""
    with np.errstate(all="ignore"):
        some = numbers.flat[:_SAMPLES].astype(np.float32)
        fits = np.array_equal(some.astype(np.float16), some, equal_nan=True)
    # Small whole numbers and simple fractions fit too, but leave the last of its 10 fraction bits clear.
    return fits and int(np.count_nonzero(some.view(np.uint32) & (1 << 13))) >= 2


def rounded_to(weights: Array) -> str:
    """The precision that weights were stored in."""
    if not is_floating(weights.dtype) or grid_share(weights):
        return "int8"
    return "float16" if fits_float16(weights) else "float32"


def grid_share(weights: Array) -> float:
    """For floats that were unpacked from integers: their step, as a share of a channel's span. Otherwise 0.

    Scales go by channel or block, so only the first few values count.
    """
    channel = weights[:1].ravel().astype(np.float64)
    levels = np.unique(channel[:16])
    if len(levels) < 6 or not np.isfinite(channel).all():
        return 0.0
    positions = np.outer(np.arange(1, 256), (levels - levels[0]) / np.ptp(levels))
    fitting = np.flatnonzero(np.abs(positions - np.rint(positions)).max(1) < 0.005)
    return float(np.ptp(levels) / (fitting[0] + 1) / np.ptp(channel)) if fitting.size else 0.0


def same_grid(a: Values, b: Values) -> bool:
    """Whether neither is quantised, or both are with one scale and range."""
    if a.quantization is None or b.quantization is None:
        return a.quantization is b.quantization
    if len(a.quantization.scale) != len(b.quantization.scale):
        return False
    ranges = zip(real_range(a), real_range(b), strict=True)
    return all(np.allclose(first, second, rtol=1e-5, atol=0) for first, second in ranges)


def real_range(values: Values) -> tuple[Array, Array]:
    """The least and the greatest real number that a quantised tensor can hold."""
    assert values.quantization is not None
    scale, zero = _parameters(values.quantization, values.stored.ndim)
    limits = np.iinfo(values.stored.dtype)
    return (limits.min - zero) * scale, (limits.max - zero) * scale


def held_range(values: Values) -> tuple[Array | float, Array | float]:
    """The same for any tensor: floats that have been dequantised have a range too."""
    return real_range(values) if values.quantization else values.bounds or (-math.inf, math.inf)


def converted(values: Values, dtype: DType, quantization: Quantization | None) -> Values:
    """The nearest values of another dtype and quantisation."""
    target = described(np.broadcast_to(np.zeros((), dtype), values.shape), quantization)
    is_plain = values.quantization is None and target.quantization is None
    # Where only one side knows the scale of its integers, they are the same integers.
    is_bare = not values.is_real or not target.is_real
    if values.stored.dtype == dtype and (is_bare or same_grid(values, target)):
        return replace(target, stored=values.stored)
    with np.errstate(all="ignore"):
        if dtype == np.float16 and is_plain and values.is_real:
            # A mask must stay finite, since it is multiplied by 0.
            is_mask = np.isfinite(values.stored) & (values.stored < _HALF_MASK)
            return Values(
                np.where(is_mask, np.maximum(values.stored, np.finfo(dtype).min), values.stored).astype(dtype)
            )
        if dtype.kind == "O" or (is_plain and not (values.is_real and dtype.kind in "iu")):
            return Values(values.stored.astype(dtype))
        numbers = values.real()
        if target.quantization is not None:
            scale, zero = _parameters(target.quantization, numbers.ndim)
            numbers = numbers / scale + zero
        if dtype.kind in "iu":
            numbers = np.clip(np.rint(np.nan_to_num(numbers)), np.iinfo(dtype).min, np.iinfo(dtype).max)
        return replace(target, stored=np.asarray(numbers).astype(dtype))


def differing(a: Values, b: Values) -> Array:
    """Where two tensors of one shape are unequal. Large integers are not exact as floats."""
    is_whole = a.stored.dtype.kind in "biu" and b.stored.dtype.kind in "biu" and not (a.is_real or b.is_real)
    return a.stored != b.stored if is_whole else a.real() != b.real()


def reals(a: Values, b: Values) -> tuple[Array, Array]:
    """Both as float64, with zeros where both hold an attention mask: each precision has its own minus infinity."""
    first, second = a.real(), b.real()
    mask = _HALF_MASK if np.float16 in (a.stored.dtype, b.stored.dtype) else _MASK
    if first.shape != second.shape or not min(first.min(initial=0), second.min(initial=0)) <= mask:
        return first, second
    is_masked = (np.minimum(first, second) <= mask) & (np.maximum(first, second) <= _WEAKEST_MASK)
    return np.where(is_masked, 0, first), np.where(is_masked, 0, second)


def distance(a: Values, b: Values) -> float:
    """How unlike two tensors of one shape are, from a sample: 0 if equal, and about 1 if unrelated."""
    first, second = map(finite, reals(_picked(a), _picked(b)))
    size = max(rms(first), rms(second))
    return rms(first - second) / size if size else 0.0


def sample(values: Values) -> Array:
    """Finite real values, from the same places in every tensor of this shape."""
    return finite(_picked(values).real())


def finite(numbers: Array) -> Array:
    """With zeros for NaN and infinity."""
    is_finite = np.isfinite(numbers)
    return numbers if is_finite.all() else np.where(is_finite, numbers, 0)


def _picked(values: Values) -> Values:
    if values.quantization is not None and len(values.quantization.scale) > 1:
        values = Values(values.real())
    is_small = values.stored.size <= _SAMPLES
    return Values(values.stored.ravel() if is_small else values.stored[_places(values.shape)], values.quantization)


def rms(numbers: Array) -> float:
    flat = numbers.ravel("K")
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.einsum("i,i", flat, flat) / flat.size)) if flat.size else 0.0


def peak(numbers: Array) -> float:
    return float(np.maximum(numbers.max(initial=0), abs(numbers.min(initial=0))))


@lru_cache(maxsize=256)
def _places(shape: tuple[int, ...]) -> tuple[Array, ...]:
    places = np.random.default_rng(0).integers(math.prod(shape), size=_SAMPLES // 2)
    return np.unravel_index(np.sort(places), shape)


def _parameters(quantization: Quantization, rank: int) -> tuple[Array, Array]:
    shape = [1] * rank
    if len(quantization.scale) > 1:
        shape[quantization.axis or 0] = -1
    return np.reshape(quantization.scale, shape), np.reshape(quantization.zero_point, shape).astype(np.float64)
