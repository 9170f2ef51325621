"""A MatMul on 4-bit weights in QDQ form keeps them packed, and the bits of a stepped run."""

import ml_dtypes
import numpy as np
import pytest

import opscope
from tests.backends.cpu.any_layout import noise
from tests.one_op import run_onnxruntime

DEPTH, COLUMNS = 1064, 251


def net_of(dtype, shape, settings, has_zeros, **attrs):
    random, limits = np.random.default_rng(0), ml_dtypes.iinfo(dtype)
    codes, zeros = (
        random.integers(limits.min, limits.max + 1, size).astype(dtype) for size in ((DEPTH, COLUMNS), settings)
    )
    net = opscope.Net()
    weights = net.add("DequantizeLinear", codes, noise(*settings) / 99, *[zeros] * has_zeros, name="weights", **attrs)
    net.output(net.add("Tanh", net.add("MatMul", net.input("x", shape), weights)), "y")
    return net, {"x": noise(*shape) / 9}


def kernel_of_weights(session, feeds):
    return next(node.kernel for node in session.profile(feeds, runs=1).nodes if node.name == "weights")


@pytest.mark.parametrize(
    ("dtype", "shape", "settings", "has_zeros", "attrs"),
    [
        (ml_dtypes.int4, (DEPTH,), (34, COLUMNS), False, {"axis": 0, "block_size": 32}),
        (ml_dtypes.int4, (2, 7, DEPTH), (9, COLUMNS), True, {"axis": 0, "block_size": 128}),
        (ml_dtypes.uint4, (3, DEPTH), (COLUMNS,), False, {"axis": 1}),
        (ml_dtypes.uint4, (1, DEPTH), (), True, {}),
    ],
)
def test_packed_weights_give_the_bits_of_a_stepped_run(dtype, shape, settings, has_zeros, attrs):
    net, feeds = net_of(dtype, shape, settings, has_zeros, **attrs)
    session = opscope.Session(net, threads=3)
    stepped = session.run(feeds, after=lambda *_: None)["y"]
    np.testing.assert_allclose(stepped, run_onnxruntime(opscope.serialize(net, "onnx"), feeds)[0], atol=1e-5)
    for _ in range(6):
        assert session.run(feeds)["y"].tobytes() == stepped.tobytes()
    assert kernel_of_weights(session, feeds) == "matrix product on packed weights"


def test_weights_with_a_scale_for_each_row_are_computed_once():
    net, feeds = net_of(ml_dtypes.int4, (2, DEPTH), (DEPTH,), False, axis=0)
    assert kernel_of_weights(opscope.Session(net), feeds) == "folded"


def test_packed_weights_can_be_kept_and_replaced():
    net, feeds = net_of(ml_dtypes.int4, (2, DEPTH), (COLUMNS,), False, axis=1)
    session, name = opscope.Session(net), net.nodes[0].outputs[0]
    codes, scales = (net.constants[each] for each in net.nodes[0].inputs)
    for _ in range(3):
        np.testing.assert_array_equal(session.run(feeds, keep=[name])[name], codes.astype(np.float32) * scales)
    assert not session.run(feeds, before=lambda _, info: info.name != "weights")["y"].any()
