"""Every op against the real LiteRT, on one-op files from our writer."""

from collections import Counter

import numpy as np
import pytest

import opscope
from opscope_engine.graph.inference import compatible
from opscope_engine.graph.structure import parts_of
from opscope_engine.ops.tflite import OPS
from opscope_engine.ops.tflite.control import BODIES
from tests.tflite.cases import CASES, i32, w, x
from tests.tflite.litert import assert_agrees, kernels_for, one_op, run_on_litert

TESTED_APART = {"Convolution2DTransposeBias", *BODIES}


def labels():
    seen = Counter()
    for op, _, _ in CASES:
        seen[op] += 1
        yield f"{op}-{seen[op]}"


def test_every_op_has_a_case():
    assert {op for op, _, _ in CASES} == OPS.declarations.keys() - TESTED_APART


@pytest.mark.parametrize(("op", "operands", "keywords"), CASES, ids=labels())
def test_op_agrees_with_litert(op, operands, keywords):
    net, feeds = one_op(op, *operands, **keywords)
    assert net.problems == {}
    data = opscope.serialize(net, "tflite")
    right = run_on_litert(data, feeds, kernels_for([op]))
    loaded = opscope.load(data)
    assert_agrees(loaded, feeds, right)
    assert loaded.nodes[0].attrs == net.nodes[0].attrs

    # What is inferred without the sizes must not contradict a run.
    for open_shape in (lambda name, rank: tuple(f"{name}{axis}" for axis in range(rank)), lambda name, rank: None):
        vague = net.copy()
        for name, feed in feeds.items():
            vague.set_tensor(name, shape=open_shape(name, feed.ndim))
        assert vague.problems == {}
        for name in parts_of(vague).outputs:
            assert compatible(vague.tensors[name], opscope.TensorInfo(right[name].shape, right[name].dtype))


@pytest.mark.parametrize(("padding", "kernel", "size"), [("SAME", 2, 8), ("VALID", 3, 9)])
def test_mediapipes_transposed_convolution_is_the_builtin_with_a_size_of_its_own(padding, kernel, size):
    image, weights, bias = x(1, 4, 4, 3), w(2, kernel, kernel, 3), w(2)
    attrs = {"padding": padding, "stride_h": 2, "stride_w": 2}
    right = run_on_litert(*one_op("TRANSPOSE_CONV", i32([1, size, size, 2]), weights, image, bias, **attrs))
    net, feeds = one_op("Convolution2DTransposeBias", image, weights, bias, **attrs)
    data = opscope.serialize(net, "tflite")
    assert np.array([12, 1 + (padding == "VALID"), 2, 2], "<i4").tobytes() in data
    assert_agrees(opscope.load(data), feeds, right)
