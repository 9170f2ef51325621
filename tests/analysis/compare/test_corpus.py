"""Real models: planted faults, real converters' work, and ONNX Runtime."""

import numpy as np
import pytest

import opscope
from tests.analysis.compare.nets import compare, replaced, scaled, shifted
from tests.corpus import CORPUS, shared_path


def opened(relative):
    folder = shared_path(f"corpus/{relative}")
    [path] = folder.glob("model.*")
    with np.load(folder / "case.npz") as case:
        return opscope.load(path), {key[3:]: case[key] for key in case if key.startswith("in:")}


def nth(net, op, position, where=lambda node: True):
    return [node.name for node in net.nodes if node.op == op and where(node)][position]


def is_padded(node):
    return any(node.attrs.get("pads", ()))


@pytest.mark.parametrize("name", CORPUS)
def test_no_corpus_model_has_a_suspect_against_onnxruntime(name):
    report = opscope.compare(*opened(f"onnx/{name}"), "onnxruntime")
    assert (report.ok, report.suspects, report.unpaired) == (True, [], ()), report


def test_a_padding_a_scale_and_an_activation_are_found_one_two_and_three_at_a_time():
    net, feeds = opened("onnx/fastestdet")
    planted = [nth(net, "Conv", 3, is_padded), nth(net, "Relu", 20), nth(net, "Conv", 60)]
    one = shifted(net, planted[0])
    two = replaced(one, planted[1], "LeakyRelu")
    for count, faulty in enumerate((one, two, scaled(two, planted[2], 1.002)), 1):
        assert opscope.compare(faulty, feeds, net).suspects == planted[:count]


def test_a_scale_and_an_axis_are_found_in_a_quantised_model():
    net, feeds = opened("onnx/ultraface_slim_qlinear")
    planted = [nth(net, "QLinearConv", 5), nth(net, "Softmax", 0)]
    faulty = scaled(net, planted[0], 1.03, slot=4)
    faulty.set_attrs(planted[1], axis=0)
    assert opscope.compare(net, feeds, faulty).suspects == planted


def test_the_softmax_that_a_converter_broke_is_named_alone():
    original, feeds = opened("onnx/squeezenet")
    converted = shared_path("faults/squeezenet_softmax_axis/model.mnn")
    for report in (opscope.compare(converted, feeds, original), opscope.compare(original, feeds, converted)):
        assert report.suspects == ["softmaxout_1"]
        assert report.finding("softmaxout_1").op == "Softmax"
        assert report.results[0].changed
        assert report.mend().mended


def test_int8_against_float_ranks_the_layers_by_their_own_error():
    report = compare(*opened("tflite/resnet8_int8"), opened("tflite/resnet8_float")[0])
    decibels = [finding.own.sqnr for finding in report.ranking]
    assert (report.ok, len(decibels)) == (True, 16)
    assert decibels == sorted(decibels)
    # Rounding the float side's tensor on its way in is not the reshape's error.
    assert report.finding("model/flatten/Reshape").own.sqnr > 120


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("onnx/mnist", "mnn/mnist"),
        ("mnn/mnist", "onnx/mnist"),
        ("onnx/ultraface_rfb320", "mnn/ultraface_rfb320"),
        ("mnn/tiny_conv", "mnn/tiny_conv_int8"),
        ("mnn/tiny_conv", "paddle/tiny_conv_arm"),
        ("tflite/resnet8_int8", "armnn/resnet8_int8_v2308"),
        ("armnn/resnet8_float_v2008", "tflite/resnet8_float"),
    ],
)
def test_a_sound_conversion_agrees_with_its_original(first, second):
    net, feeds = opened(first)
    report = compare(net, feeds, opened(second)[0])
    assert report.ok, report
    assert len(report.findings) > len(net.nodes) / 3


def test_a_quantised_onnx_model_agrees_with_its_original_though_its_relus_are_gone():
    net, feeds = opened("onnx/squeezenet")
    report = opscope.compare(net, feeds, opened("onnx/squeezenet_int8_qdq")[0])
    assert (report.ok, report.unpaired) == (True, ()), report


def test_a_fault_in_fused_nodes_names_their_stretch():
    net, feeds = opened("onnx/mnist")
    report = compare(scaled(net, "Convolution110", 1.01), feeds, opened("mnn/mnist")[0])
    assert report.stretches == [("Convolution110", "Plus112", "ReLU114")]


@pytest.mark.parametrize("kind", ["int8", "float"])
def test_faults_are_found_between_formats_that_share_no_names(kind):
    net, feeds = opened(f"tflite/resnet8_{kind}")
    planted = [nth(net, "CONV_2D", 1), nth(net, "CONV_2D", 5), nth(net, "ADD", 2)]
    for node in net.nodes:
        if node.name in planted[:2]:
            net.set_constants({node.inputs[1]: net.constants[node.inputs[1]][::-1]})
    net.set_attrs(planted[2], fused_activation_function="RELU6")
    other, _ = opened("armnn/resnet8_int8_v2308" if kind == "int8" else "armnn/resnet8_float_v2008")
    assert compare(net, feeds, other).suspects == planted


def test_litert_dumps_by_tensor_index_are_all_paired():
    report = compare(*opened("tflite/resnet8_int8"), shared_path("corpus/tflite/resnet8_int8/steps.npz"))
    assert [finding.partner for finding in report.findings] == [f"t:{index}" for index in range(22, 38)]
    assert report.ok
