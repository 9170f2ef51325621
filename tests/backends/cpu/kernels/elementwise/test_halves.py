"""The compiled conversions of float16 and bfloat16, against NumPy's and ml_dtypes'."""

import ml_dtypes
import numpy as np
import pytest

import opscope
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply
from opscope_engine.backends.cpu.simd import half_floats

FLOAT32 = np.dtype(np.float32)
WAYS = {
    "float16": (np.float16, half_floats.from_float16, half_floats.to_float16),
    "float16 without F16C": (np.float16, half_floats.extend_by_arithmetic, half_floats.truncate_by_arithmetic),
    "bfloat16": (ml_dtypes.bfloat16, half_floats.from_bfloat16, half_floats.to_bfloat16),
}


def assert_same(got, right):
    """NaNs may differ in all but their signs."""
    bits, is_nan = f"u{right.itemsize}", np.isnan(right)
    np.testing.assert_array_equal(np.isnan(got), is_nan)
    np.testing.assert_array_equal(np.signbit(got), np.signbit(right))
    np.testing.assert_array_equal(got.view(bits)[~is_nan], right.view(bits)[~is_nan])


@pytest.mark.parametrize("way", WAYS)
@np.errstate(all="ignore")
def test_every_half_widens_and_every_tie_and_its_neighbours_round_as_in_numpy(way):
    dtype, widen, narrow = WAYS[way]
    halves = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    wide = halves.astype(FLOAT32)
    assert_same(apply(Context(1), widen, FLOAT32, halves), wide)
    ties = np.float32([*(wide[:-1] / 2 + wide[1:] / 2), 65520, -65520]).view(np.uint32)
    anything = np.random.default_rng(0).integers(0, 1 << 32, 10_001, np.uint32)
    x = np.concatenate([wide.view(np.uint32), ties - 1, ties, ties + 1, anything]).view(FLOAT32)
    assert_same(apply(Context(1), narrow, np.dtype(dtype), x), x.astype(dtype))


@pytest.mark.parametrize("casts", [(10, 16, 1), (16, 10, 1), (10, 10, 10), (16, 16, 1), (10, 1, 16), (16, 1, 10)])
def test_two_casts_give_every_half_the_same_bits_fused_replayed_and_stepped(casts):
    x = np.arange(1 << 16, dtype=np.uint16).view({10: np.float16, 16: ml_dtypes.bfloat16}[casts[0]])
    net = opscope.Net()
    between = net.add("Cast", net.input("x", x.shape, x.dtype), to=casts[1])
    net.output(net.add("Cast", between, to=casts[2]), "y")
    session = opscope.Session(net)
    right = session.run({"x": x}, after=lambda *_: None)["y"].tobytes()
    for keep in ([], [between]):
        assert all(session.run({"x": x}, keep)["y"].tobytes() == right for _ in range(6))
