"""Hard-coded sizes in each format's ops, judged by what each sample gets alone."""

import pickle

import numpy as np
import pytest

import opscope
from opscope_engine.errors import InvalidError
from opscope_engine.graph.sizes import hard_coded
from tests.corpus import shared_path
from tests.formats.tflite.litert import run_on_litert


def corpus_net(name):
    return opscope.load(next(shared_path(f"corpus/{name}").glob("model.*")))


def mended(net):
    mends = net.mends()
    assert mends
    for mend in mends:
        mend.apply()
    assert (net.problems, net.mends()) == ({}, [])
    return net


def run(net, x):
    return opscope.Session(net, "reference").run({next(iter(net.inputs)): x})


@pytest.mark.filterwarnings("ignore:.*quantized_dimension")
@pytest.mark.parametrize("batch", ["batch", 3])
@pytest.mark.parametrize("model", ["person_detect_int8", "face_detection_fp16", "hand_recrop_float"])
def test_litert_gives_each_picture_of_a_mended_batch_what_it_gets_alone(model, batch):
    original = corpus_net(f"tflite/{model}")
    net, [(name, info)] = original.copy(), original.inputs.items()
    net.set_tensor(name, shape=(batch, *info.shape[1:]))
    x = np.random.default_rng(0).uniform(-100, 100, (3, *info.shape[1:])).astype(info.dtype)
    together = run_on_litert(mended(net), {name: x})
    for output, alone in run_on_litert(original, {name: x[2:]}).items():
        assert net.outputs[output].shape == (batch, *alone.shape[1:])
        np.testing.assert_array_equal(together[output][2:], alone)


@pytest.mark.parametrize(
    ("model", "batch"),
    [
        ("onnx/ultraface_slim_qlinear", "batch"),
        ("onnx/ultraface_slim_qlinear", 2),
        ("mnn/wild_ultraface_slim320", "batch"),
        ("paddle/wild_face_detector_arm", "batch"),
        ("armnn/resnet8_int8_v2308", 2),
    ],
)
def test_a_mended_batch_is_the_first_axis_of_each_output(model, batch):
    net = corpus_net(model)
    [(name, info)], right = net.inputs.items(), {name: (batch, *info.shape[1:]) for name, info in net.outputs.items()}
    net.set_tensor(name, shape=(batch, *info.shape[1:]))
    assert {name: info.shape for name, info in mended(net).outputs.items()} == right


@pytest.mark.parametrize(
    ("domain", "op", "inputs", "attrs"),
    [
        ("tflite", "RESIZE_NEAREST_NEIGHBOR", [np.int32([4, 4])], {}),
        ("mnn", "Interp", [], {"outputHeight": 4, "outputWidth": 4, "resizeType": 1, "inputFormat": "NHWC"}),
        ("armnn", "Resize", [], {"targetHeight": 4, "targetWidth": 4, "dataLayout": "NHWC"}),
    ],
)
def test_a_resize_of_any_format_keeps_its_factor(domain, op, inputs, attrs):
    net = opscope.Net()
    net.output(net.add(op, net.input("x", (1, 2, 2, 1)), *inputs, domain=domain, **attrs), "y")
    net.set_tensor("x", shape=(1, 3, 5, 1))
    assert mended(net).outputs["y"].shape == (1, 6, 10, 1)


def test_tflite_works_out_several_open_sizes_in_the_run():
    net = opscope.Net(opset={"tflite": 1})
    grown = net.add("RESIZE_NEAREST_NEIGHBOR", net.input("x", (1, 2, 3, 2)), np.int32([4, 6]))
    net.output(net.add("RESHAPE", grown, new_shape=(1, 24, 2)), "y")
    net.set_tensor("x", shape=("n", "h", "w", 2))
    x = np.arange(60, dtype=np.float32).reshape(2, 3, 5, 2)
    for outputs in (run_on_litert(mended(net), {"x": x}), run(net, x)):
        np.testing.assert_array_equal(outputs["y"], x.repeat(2, 1).repeat(2, 2).reshape(2, 60, 2))


@pytest.mark.parametrize("format", ["opsn", "tflite", "pickle"])
def test_a_mend_that_no_shape_betrays_is_still_due_after_a_rename_and_reopening(format):
    net = opscope.Net(opset={"tflite": 1})
    net.output(net.add("RESHAPE", net.input("x", (1, 2, 4)), new_shape=(1, -1, 2), name="old"), "y")
    net.set_tensor("x", shape=("batch", 2, 4))
    net.rename("old", "rows")
    again = pickle.loads(pickle.dumps(net)) if format == "pickle" else opscope.load(opscope.serialize(net, format))
    assert opscope.diff(net, again) == []
    assert mended(again).outputs["y"].shape == ("batch", 4, 2)
    assert b"opscope.fits" not in opscope.serialize(again, "tflite")


def test_a_new_shape_reaches_the_input_that_would_overrule_it():
    net = opscope.Net(opset={"tflite": 1})
    x = net.input("x", (2, 3))
    net.output(net.add("RESHAPE", x, np.int32([6]), new_shape=(6,), name="fixed"), "y")
    net.set_attrs("fixed", new_shape=(3, 2))
    assert run_on_litert(net, {"x": np.zeros((2, 3), np.float32)})["y"].shape == (3, 2)
    net.add("RESHAPE", x, net.add("SHAPE", x), name="computed")
    assert hard_coded(net, net.nodes[-1]) is None
    with pytest.raises(InvalidError, match="new_shape would do nothing"):
        net.set_attrs("computed", new_shape=(6,))
