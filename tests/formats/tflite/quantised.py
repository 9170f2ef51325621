"""Seeded quantised operands, and the check that both backends agree with LiteRT to the last bit."""

import numpy as np

import opscope
from opscope import Quantization
from tests.formats.tflite.litert import Fed, Fixed, one_op, run_on_litert

BYTES = ["int8", "uint8"]
SHORTS = [*BYTES, "int16"]


def steps(rng, dtype, span=6.0):
    """A quantisation whose range is about `span` wide. As LiteRT requires, that of int16 is symmetric."""
    limits = np.iinfo(dtype)
    scale = np.float32(span * rng.uniform(0.7, 1.4) / (limits.max - limits.min))
    return Quantization(scale, 0 if dtype == "int16" else int(rng.integers(limits.min + 40, limits.max - 40)))


def stored(rng, dtype, shape):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def fed(rng, dtype, shape, span=6.0):
    return Fed(stored(rng, dtype, shape), steps(rng, dtype, span))


def every_value(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


def weights(rng, dtype, shape, axis=None, span=1.0):
    """For an input of `dtype`. With `axis`, and unless that is uint8, they have a scale for each channel."""
    if dtype == "uint8":
        return Fixed(stored(rng, dtype, shape), steps(rng, dtype, span))
    scales = (rng.uniform(0.5, 1.5, 1 if axis is None else shape[axis]) * span / 255).astype(np.float32)
    return Fixed(stored(rng, "int8", shape).clip(-127), Quantization(scales, 0, axis))


def bias_for(rng, x, w, count, dtype=None):
    if x.quantization is None:
        return rng.standard_normal(count, np.float32)
    wide = x.array.dtype == np.int16
    scales = np.float32(x.quantization.scale) * np.float32(w.quantization.scale)
    values = (rng.integers(-3000, 3000, count) << 8 * wide).astype(dtype or (np.int64 if wide else np.int32))
    return Fixed(values, Quantization(scales, 0, 0 if len(scales) > 1 else None))


def assert_equals_litert(op, *operands, tolerance=0, **settings):
    """`settings` are those of `one_op`. The output has the first operand's dtype unless another is given."""
    if "dtype" not in settings:
        settings["dtype"] = operands[0].array.dtype
    net, feeds = one_op(op, *operands, **settings)
    right = run_on_litert(net, feeds)["y0"]
    assert len(np.unique(right)) > 1, "a constant result would show little"
    for backend in ("reference", "cpu"):
        session = opscope.Session(net, backend=backend)
        got = session.run(feeds)["y0"]
        assert not session.fallbacks
        np.testing.assert_allclose(got, right, rtol=0, atol=tolerance, err_msg=backend, strict=True)
