"""Every op against the real LiteRT, on one-op files from our writer."""

import re
from collections import Counter

import numpy as np
import pytest

import opscope
from opscope_engine.graph.inference import compatible
from opscope_engine.graph.structure import parts_of
from opscope_engine.ops.tflite import OPS
from opscope_engine.ops.tflite.control import BODIES
from tests.formats.tflite.cases import CASES, i32, lstm_weights, w, x
from tests.formats.tflite.litert import assert_agrees, kernels_for, one_op, run_on_litert
from tests.formats.tflite.test_mediapipe import CASES as MEDIAPIPE_CASES

TESTED_APART = {"Convolution2DTransposeBias", "SVDF", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", *BODIES}
TESTED_APART |= {name.split()[0] for name in MEDIAPIPE_CASES}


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


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "cause"),
    [
        ("CONV_2D", (x(1, 3, 8, 8), w(4, 3, 3, 3)), {}, r"'x0' \[1, 3, 8, 8\] has 8 channels.*come last"),
        ("MAX_POOL_2D", (x(1, 4, 4, 1),), {"padding": "FULL"}, "'SAME' or 'VALID'"),
        ("ADD", (x(2), x(2)), {"fused_activation_function": "SIGN_BIT"}, "not 'SIGN_BIT'"),
        ("TRANSPOSE_CONV", (i32([1, 9, 9, 2]), w(2, 3, 3, 1), x(1, 4, 4, 1)), {}, "does not convolve to"),
        ("SLICE", (x(4), i32([2]), i32([3])), {}, "does not lie within"),
        ("STRIDED_SLICE", (x(4), i32([4]), i32([5]), i32([1])), {"shrink_axis_mask": 1}, "index 4 is out of range"),
        ("MIRROR_PAD", (x(3), i32([[3, 0]])), {}, "too short"),
        ("PACK", (x(2), x(2), x(2)), {}, "values_count is 2, but it has 3 inputs"),
        ("LSTM", (x(2, 3), *lstm_weights()[:18], w(2, 6)), {}, "must agree"),
    ],
)
def test_faulty_node_is_marked_with_its_cause(op, operands, attrs, cause):
    net, feeds = one_op(op, *operands, **attrs)
    assert re.search(cause, net.problems["y0"])
    with pytest.raises(opscope.OpscopeError, match=cause):
        opscope.Session(net).run(feeds)


def test_sizes_that_a_net_computes_follow_its_input():
    net = opscope.Net(opset={"tflite": 1})
    tokens = net.input("tokens", ("batch", "length", 6), "float32")
    batch, length, _ = net.add("UNPACK", net.add("SHAPE", tokens), num=3)
    rows = net.add("SLICE", w(1, 9, 6), i32([0, 0, 0]), net.add("PACK", i32(1), length, i32(6), values_count=3))
    heads = net.add("RESHAPE", tokens, net.add("PACK", batch, length, i32(2), i32(3), values_count=4))
    net.output(heads, "heads")
    net.output(net.add("ADD", tokens, rows), "placed")
    assert net.outputs["heads"].shape == ("batch", "length", 2, 3)
    session = opscope.Session(opscope.load(opscope.serialize(net, "tflite")))
    for shape in [(1, 4, 6), (1, 4, 6), (3, 7, 6)]:
        feeds = {"tokens": w(*shape)}
        np.testing.assert_equal(session.run(feeds), run_on_litert(net, feeds))
