import numpy as np
import pytest

import opscope
from opscope_engine.analysis.answers import Answers, Classes, Mask
from opscope_engine.analysis.nms.heads.outputs import checked_outputs
from tests.corpus import load_case, shared_path


@pytest.mark.parametrize(
    ("model", "kinds"),
    [
        ("onnx/mnist", {Classes}),
        ("onnx/squeezenet", {Classes}),
        ("tflite/mobilenet_v1_025_uint8", {Classes}),
        ("onnx/ppocr_det", {Mask}),
        ("onnx/superres", set()),
        ("onnx/yunet", set()),
        ("onnx/fastestdet", set()),
        ("onnx/ultraface_rfb320", set()),
        ("tflite/face_detection_fp16", set()),
        ("tflite/hand_recrop_float", set()),
    ],
)
def test_only_outputs_that_are_classes_or_a_mask_show_as_such(model, kinds):
    net = opscope.load(next(shared_path(f"corpus/{model}").glob("model.*")))
    outputs, answers = checked_outputs(net, *load_case(f"corpus/{model}")[1:], 0), Answers(net)
    found = [answers.of(name, real, outputs.frame.size) for name, real in outputs.whole.items()]
    assert {type(answer) for answer in found if answer} == kinds


def answer_of(name, array, picture_size=None):
    net = opscope.Net()
    net.output(net.add("Identity", net.input("x", array.shape)), name)
    return Answers(net).of(name, array, picture_size)


def test_logits_get_their_softmax_and_their_place():
    logits = np.log(np.float32([[1, 1, 2], [1, 7, 2]])).reshape(2, 3, 1, 1) + 5
    best = answer_of("logits", logits).top(1, {1: "bee"})[0][0]
    assert (best.label, best.name, best.probability, best.index) == (1, "bee", pytest.approx(0.7), (1, 1, 0, 0))
    assert answer_of("logits", logits * np.nan) is None


def test_classes_with_no_probability_are_no_runners_up():
    best, _ = answer_of("probabilities", np.float32([[0, 0.25, 0, 0.75, 0]])).top(0, {})
    assert [each.label for each in best] == [3, 1]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_logits_at_the_pictures_size_are_a_mask_in_either_layout(order):
    labels = np.random.default_rng(0).integers(0, 21, (1, 32, 48))
    logits = (np.eye(21, dtype=np.float32)[labels] * 9 - 3).transpose(order)
    np.testing.assert_array_equal(answer_of("out", logits, (48, 32)).labels(0), labels[0])
