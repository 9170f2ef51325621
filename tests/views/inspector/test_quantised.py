"""The inspector on quantised tensors, and on pictures of either layout."""

import json

import numpy as np
import pytest

import opscope
from tests.corpus import shared_path


@pytest.fixture
def inspect():
    """`inspect(net, feeds)` runs the net, and gives a function from a tensor's name to the inspector on it."""
    steppers = []

    def start(net, feeds=None):
        steppers.append(stepper := opscope.Stepper(net, feeds, backend="reference"))
        inspector = opscope.TensorInspector(stepper)
        stepper.run()

        def on(name):
            stepper.select(name)
            return inspector

        return on

    yield start
    for stepper in steppers:
        stepper.close()


def shown(inspector):
    return inspector._shown["tensor"]


def test_figures_table_and_array_follow_the_toggle():
    stored = np.int8([[-128, 0, 127], [127, 10, -10]])
    inspector = opscope.TensorInspector(stored, quantization=opscope.Quantization(0.5, 10))
    assert shown(inspector)["table"]["cells"][0] == ["-128", "0", "127"]
    inspector.real_values = True
    assert inspector.array.tolist() == [[-69, -5, 58.5], [58.5, 0, -10]]
    assert shown(inspector)["table"]["cells"][0] == ["-69.0", "-5.0", "58.5"]
    assert shown(inspector)["figures"]["edges"] == (-69, 58.5)
    assert shown(inspector)["scales"]["clipped"] == 3
    assert repr(inspector).endswith("(real values; scale 0.5, zero point 10)")
    inspector._look(tab="map")
    assert shown(inspector)["maps"]["span"] == (-69, 69)
    inspector.real_values = False
    assert [shown(inspector)["maps"][key] for key in ("labels", "origin")] == [["-128", "148"], "10"]
    assert inspector._probe(0, 0, [2, 3]) == {"index": (0, 0), "text": "-128"}


def test_zeros_after_a_relu_do_not_count_as_clipped():
    inspector = opscope.TensorInspector(np.int8([-128, -128, 3, 127]), quantization=opscope.Quantization(0.1, -128))
    assert shown(inspector)["scales"]["clipped"] == 1


def test_each_channel_has_its_own_scale_and_the_cursors_is_shown():
    pairs = opscope.Quantization([1, 0.5, 0.25], [0, 1, 2], axis=-1)
    inspector = opscope.TensorInspector(np.full((2, 3), 6, np.uint8), quantization=pairs)
    inspector.real_values = True
    inspector._go_to("0, 2")
    assert inspector.array.tolist() == [[6, 2.5, 1]] * 2
    assert [shown(inspector)["scales"][key] for key in ("scale", "zeroPoint", "axis")] == ["0.25", "2", 1]
    json.dumps(inspector._shown, allow_nan=False)


@pytest.mark.parametrize(
    ("array", "quantization"),
    [
        (np.float32([1, 2]), opscope.Quantization(1)),
        (np.int8([1, 2]), opscope.Quantization(0)),
        (np.int8([1, 2]), opscope.Quantization([1, 2, 3], axis=0)),
        (np.int8([1, 2]), 0.5),
    ],
)
def test_a_quantisation_that_cannot_apply_is_refused(array, quantization):
    with pytest.raises(opscope.OpscopeError, match="quanti"):
        opscope.TensorInspector(array, quantization=quantization)


def test_onnx_scales_are_found_at_the_ops_also_past_a_reshape_and_when_computed(inspect):
    net = opscope.Net()
    x = net.input("x", (4,))
    fixed = net.add("QuantizeLinear", x, np.float32(0.5), np.int8(4))
    net.output(net.add("Reshape", fixed, [2, 2]), "moved")
    dynamic, *_ = net.add("DynamicQuantizeLinear", x, outputs=3)
    net.output(dynamic, "dynamic")
    on = inspect(net, {"x": np.float32([0, 10, 30, 510])})
    on("moved").real_values = True
    assert on("moved").array.tolist() == [[0, 10], [30, 61.5]]
    assert shown(on("moved"))["scales"]["clipped"] == 1
    assert on("dynamic").array.tolist() == [0, 10, 30, 510]
    assert shown(on("x"))["scales"] is None


def test_a_scale_on_a_float_tensor_offers_no_integers(inspect):
    net = opscope.Net()
    net.output(net.add("Relu", net.input("x", (4,), quantization=opscope.Quantization(4))), "y")
    assert shown(inspect(net)("x"))["scales"] is None


def test_mnn_floats_that_lie_on_int8_steps_show_as_integers_too(inspect):
    net = opscope.Net()
    x = net.input("x", (1, 4))
    y = net.add("BinaryOp", x, x, domain="mnn", opType="ADD", int8Range=(-127, 127), check=False)
    net.set_tensor(y, quantization=opscope.Quantization(0.5))
    net.output(y, "y")
    inspector = inspect(net, {"x": np.float32([[0, 0.5, 1.05, 900]])})("y")
    assert inspector.array.tolist() == [[0, 1, 2, 63.5]]
    inspector.real_values = False
    assert inspector.array.tolist() == [[0, 2, 4, 127]]
    assert shown(inspector)["scales"]["clipped"] == 1


def test_mnn_int8_tensors_take_their_scales_from_the_op_that_makes_them(inspect):
    net = opscope.Net()
    x = net.input("x", (1, 3, 1, 1))
    net.output(net.add("FloatToInt8", x, np.float32([2, 4, 8, 0]), domain="mnn"), "y")
    inspector = inspect(net, {"x": np.float32([1.5, -2.25, 100]).reshape(1, 3, 1, 1)})("y")
    inspector.real_values = True
    assert inspector.array.ravel().tolist() == [1.5, -2.25, 127 / 8]


@pytest.mark.parametrize(
    ("op", "attrs", "axis"),
    [
        ("MAX_POOL_2D", {"filter_width": 1, "filter_height": 1, "stride_w": 1, "stride_h": 1}, 3),
        ("Pooling2d", {"poolWidth": 1, "poolHeight": 1, "dataLayout": "NHWC"}, 3),
        ("Pooling2d", {"poolWidth": 1, "poolHeight": 1, "dataLayout": "NCHW"}, 1),
        ("MaxPool", {"kernel_shape": (1, 1)}, 1),
    ],
)
@pytest.mark.parametrize("shape", [(1, 8, 8, 8), (1, 25, 20, 8), (1, 7, 7, 5)])
def test_the_ops_around_a_picture_say_where_its_channels_are(inspect, op, attrs, axis, shape):
    net = opscope.Net()
    net.output(net.add("Relu", net.add(op, net.add("Neg", net.input("x", shape)), **attrs)), "y")
    on = inspect(net)
    assert [shown(on(name))["roles"].index("channels") for name in ("x", "y")] == [axis, axis]


def test_real_values_of_a_tflite_filter_are_within_a_step_of_the_float_models(inspect):
    net, floats = (
        opscope.load(shared_path(f"corpus/tflite/resnet8_{kind}/model.tflite")) for kind in ("int8", "float")
    )
    name, right = net.nodes[0].inputs[1], floats.constants[floats.nodes[0].inputs[1]]
    inspector = inspect(net.cut(outputs=net.nodes[0].outputs))(name)
    inspector.real_values = True
    assert (np.abs(inspector.array - right).max(axis=(1, 2, 3)) <= net.tensors[name].quantization.scale).all()
    assert shown(inspector)["roles"] == ("fixed", "rows", "columns", "channels")
