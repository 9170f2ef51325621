"""The real Arm NN runs files that we wrote. This is optional, also in CI; docs/formats/armnn.md says how to run it."""

import pytest

import opscope
from tests.corpus import assert_passes_check
from tests.formats.armnn import layer_cases, onnx_cases
from tests.formats.armnn.layer_cases import feeds_for
from tests.formats.armnn.models import MODELS, corpus_model, run
from tests.formats.armnn.real import RELEASE_23_08, assert_agrees, major_version, run_really, runner


@pytest.fixture(autouse=True)
def installed():
    if runner() is None:
        pytest.skip("Arm NN is not installed: it needs g++, libarmnn-dev and the CpuRef backend")


def skip_if_too_old(is_newer):
    if is_newer and major_version() < RELEASE_23_08:
        pytest.skip("the installed Arm NN is older than 23.08")


def model_that_loads(name):
    """The net, its feeds by name, and its right outputs by binding id."""
    skip_if_too_old(name.endswith("2308"))
    if name == "unordered_v2008" and major_version() >= RELEASE_23_08:
        pytest.skip("newer releases cannot load an old file that has a Constant layer")
    path, feeds, right = corpus_model(name)
    net = opscope.load(path)
    return net, {tensor: feeds[str(info.binding_id)] for tensor, info in net.inputs.items()}, right


@pytest.mark.parametrize("name", MODELS)
def test_saved_model_passes_its_check(name):
    net, feeds, right = model_that_loads(name)
    outputs = {str(net.outputs[tensor].binding_id): array for tensor, array in run_really(net, feeds).items()}
    assert_passes_check(f"corpus/armnn/{name}", outputs, right)


@pytest.mark.parametrize("name", ["cnn_float_v2008", "cnn_float_v2308", "cnn_uint8_v2008"])
def test_cut_agrees(name):
    net, feeds, _ = model_that_loads(name)
    first, last = net.nodes[2].outputs[0], net.nodes[3].outputs[0]
    seen = run(net, feeds, keep=[first, last])
    assert_agrees({last: seen[last]}, run_really(net.cut([first], [last]), seen), steps=1)


@pytest.mark.parametrize("cases", [layer_cases, onnx_cases], ids=["layers", "onnx"])
def test_small_nets_agree(cases):
    for case, build in cases.CASES.items():
        if case not in cases.NEWER or major_version() >= RELEASE_23_08:
            net = build()
            assert_agrees(run(net, feeds_for(net)), run_really(net, feeds_for(net)))
