"""Weights of two bits, and weights with a scale for each block."""

import gc
import tracemalloc

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType

import opscope
from opscope import Quantization
from tests.formats.tflite.litert import Fed, Fixed, assert_agrees, one_op, run_on_litert, unpacked
from tests.formats.tflite.quantised import assert_equals_litert, fed

IDS = Fed(np.int32([3, 0, 7]))


def small(bits, shape=(8, 64)):
    values = np.random.default_rng(bits).integers(-(2 ** (bits - 1)), 2 ** (bits - 1), shape, np.int8)
    return values.astype(f"int{bits}")


def two_bits():
    return Fixed(small(2), Quantization(np.linspace(0.05, 0.1, 8, dtype=np.float32), 0, 0))


def block_scales():
    return np.random.default_rng(0).uniform(0.01, 0.1, (8, 2)).astype(np.float16)


def test_two_bit_weights():
    rng = np.random.default_rng(0)
    for dtype in ("int8", "int16"):
        y = Quantization(np.float32(5 / np.iinfo(dtype).max))
        assert_equals_litert("FULLY_CONNECTED", fed(rng, dtype, (3, 64)), two_bits(), None, quantization=y)
    x = Fed(rng.standard_normal((3, 64), np.float32))
    assert_equals_litert("FULLY_CONNECTED", x, two_bits(), None, tolerance=1e-6)
    assert_equals_litert("EMBEDDING_LOOKUP", IDS, two_bits(), dtype="float32")
    assert_equals_litert("DEQUANTIZE", two_bits(), dtype="float32")


def test_two_bit_weights_survive_both_formats():
    net, _ = one_op("DEQUANTIZE", Fixed(small(2, (3, 3)), Quantization(0.5)), dtype="float32")
    data = opscope.serialize(opscope.load(opscope.serialize(net)), "tflite")
    assert opscope.load(data).constants["x0"].tolist() == small(2, (3, 3)).tolist()
    assert len(unpacked(data).buffers[1].data) == 3


def assert_blocks_agree(net, feeds):
    """LiteRT's reference kernel for a product takes no notice of blocks. Its usual one does."""
    loaded = opscope.load(opscope.serialize(net, "tflite"))
    assert loaded.nodes[0].inputs == net.nodes[0].inputs
    loaded.rename_tensor(net.nodes[0].inputs[-1], "scales")
    data = opscope.serialize(opscope.load(opscope.serialize(loaded.cut())), "tflite")
    assert_agrees(loaded, feeds, run_on_litert(data, feeds, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES))


@pytest.mark.parametrize("keeps", [0, 1])
def test_product_with_blocks(keeps):
    rng = np.random.default_rng(0)
    x, bias = Fed(rng.standard_normal((2, 3, 64), np.float32)), rng.standard_normal(8, np.float32)
    assert_blocks_agree(*one_op("FULLY_CONNECTED", x, small(4), bias, block_scales(), keep_num_dims=keeps))


@pytest.mark.parametrize(("bits", "block"), [(2, 8), (2, 6), (4, 2), (4, 3), (8, 4)])
def test_blocks_of_any_width_and_size(bits, block):
    """A row of one 1 among zeros is quantised exactly, and picks weights."""
    weights, scales = small(bits, (8, 2 * block)), block_scales()
    net, feeds = one_op("FULLY_CONNECTED", Fed(np.eye(2 * block, dtype=np.float32)), weights, None, scales)
    right = weights.astype(np.float32) * scales.repeat(block, axis=1)
    for backend in ("reference", "cpu"):
        np.testing.assert_allclose(opscope.Session(net, backend).run(feeds)["y0"], right.T, rtol=1e-6)


def test_a_session_keeps_weights_with_blocks_packed():
    weights, x = small(4, (2048, 2048)), Fed(np.ones((1, 2048), np.float32))
    net, feeds = one_op("FULLY_CONNECTED", x, weights, None, np.ones((2048, 32), np.float16))
    opscope.Session(net).run(feeds)
    tracemalloc.start()
    session = opscope.Session(net)
    session.run(feeds)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < weights.size


@pytest.mark.parametrize("bits", [2, 4])
def test_embedding_with_blocks(bits):
    assert_blocks_agree(*one_op("EMBEDDING_LOOKUP", IDS, small(bits), block_scales(), dtype="float32"))


def test_scales_that_make_no_blocks_are_refused():
    net, _ = one_op("EMBEDDING_LOOKUP", IDS, small(4), np.ones((8, 3), np.float16), dtype="float32")
    assert "do not divide the rows" in net.problems["y0"]
