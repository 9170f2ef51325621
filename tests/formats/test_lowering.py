"""What the four formats share when they save a net of ONNX's ops."""

import numpy as np
import pytest

import opscope
from opscope_engine.formats.lowering import decompositions
from opscope_engine.formats.lowering.builder import Builder, Rules
from opscope_engine.formats.lowering.driver import lower
from opscope_engine.formats.mnn.lowering.builder import MnnBuilder
from tests.formats.tflite.litert import run_on_litert

FORMATS = ["tflite", "mnn", "armnn", "nb"]
X = np.random.default_rng(0).standard_normal((2, 3, 5, 4), np.float32)


def saved_and_run(net, format):
    saved = opscope.load(opscope.serialize(net, format))
    return opscope.Session(saved, backend="reference").run({"x": X})["y"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("mapping", "factor"), [("asymmetric", 2), ("half_pixel", 3), ("pytorch_half_pixel", 2)])
def test_a_resize_that_repeats_pixels_saves_by_any_of_its_names(format, mapping, factor):
    net = opscope.Net()
    scales = np.float32([1, 1, factor, factor])
    x = net.input("x", X.shape, "float32")
    net.output(net.add("Resize", x, None, scales, coordinate_transformation_mode=mapping), "y")
    np.testing.assert_array_equal(saved_and_run(net, format), X.repeat(factor, 2).repeat(factor, 3))


@pytest.mark.parametrize("format", FORMATS)
def test_a_large_constant_node_becomes_a_weight(format):
    net, weight = opscope.Net(), np.random.default_rng(1).standard_normal((4, 5000), np.float32)
    net.output(net.add("MatMul", net.input("x", X.shape, "float32"), net.add("Constant", value=weight)), "y")
    np.testing.assert_allclose(saved_and_run(net, format), X @ weight, atol=1e-5)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("bias", [[], [np.float32([1, 2])]], ids=["plain", "bias"])
def test_a_gemm_of_more_than_two_dimensions_saves(format, bias):
    net, weight = opscope.Net(opset=29), X[0, 0, :, :2].T
    net.output(net.add("Gemm", net.input("x", X.shape, "float32"), weight, *bias, transA=1, transB=1), "y")
    np.testing.assert_allclose(saved_and_run(net, format), X.swapaxes(2, 3) @ weight.T + sum(bias), atol=1e-5)


def one_node(op):
    net = opscope.Net()
    net.output(net.add(op, net.input("x", X.shape, "float32"), name="node"), "y")
    return net


def test_a_new_format_needs_only_a_builder_and_rules():
    rule = Rules()

    class Small(Builder):
        runtime, domain, rules = "Small", "tflite", rule

    for op in ("Abs", "Neg", "Exp", "Log", "Relu", "Add"):
        rule.direct(op, op.upper(), lambda b: b.inputs)
    rule.decompose(Softplus=decompositions.softplus)
    net = lower(Small(one_node("Softplus"), opsets={"tflite": 1}))
    assert (net.nodes[-1].name, net.nodes[-1].outputs) == ("node", ("y",))
    np.testing.assert_allclose(run_on_litert(net, {"x": X})["y"], np.logaddexp(0, X), atol=1e-6)


@pytest.mark.parametrize(("op", "attrs"), [("Flatten", {"axis": 1}), ("Cast", {"dstT": "DT_INT32"})])
def test_mnn_ops_that_give_another_shape_or_dtype_are_not_written(op, attrs, monkeypatch):
    monkeypatch.setitem(MnnBuilder.rules.by_op, "Relu", (lambda b: b.add(op, b.x, **attrs), ()))
    with pytest.raises(opscope.OpscopeError, match=r"node 'node'.*cannot stand in for it: they give"):
        opscope.serialize(one_node("Relu"), "mnn")


def test_a_flatten_of_open_sizes_runs_in_litert():
    net = opscope.Net()
    net.output(net.add("Flatten", net.input("x", ("batch", 3, "height", "width"), "float32")), "y")
    np.testing.assert_array_equal(run_on_litert(net, {"x": X})["y"], X.reshape(2, -1))


def quantised_net():
    net, steps = opscope.Net(), opscope.Quantization(0.5, 3)
    x = net.input("x", (4,), "int8", quantization=steps)
    net.output(net.add("RESHAPE", x, [2, 2], name="square"), "y", quantization=steps)
    return net


@pytest.mark.parametrize("tensor", ["x", "y"])
def test_an_op_that_is_put_on_a_quantised_tensor_takes_its_scale_and_runs_in_litert(tensor):
    net = quantised_net()
    net.insert(tensor, "RELU")
    assert run_on_litert(net, {"x": np.int8([-9, 2, 4, 90])})["y"].tolist() == [[3, 3], [4, 90]]


def test_a_save_as_onnx_refuses_another_format_s_op():
    with pytest.raises(opscope.OpscopeError, match=r"node 'square'.*'tflite'"):
        opscope.serialize(quantised_net(), "onnx")
