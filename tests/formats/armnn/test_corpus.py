import numpy as np
import pytest

import opscope
from opscope_engine.formats import armnn
from tests.corpus import assert_passes_check, shared_path
from tests.formats.armnn.models import MODELS, again, contents, corpus_model, run
from tests.formats.stepping import run_and_step
from tests.formats.tiling import assert_tiles


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", MODELS)
def test_model_passes_its_check_and_steps_to_the_same_bits(name, backend):
    path, feeds, right = corpus_model(name)
    outputs, _ = run_and_step(opscope.load(path), backend, feeds)
    assert_passes_check(f"corpus/armnn/{name}", {number: outputs[number] for number in right}, right)
    assert len(outputs) == len(right)


@pytest.mark.parametrize("name", MODELS)
def test_model_survives_both_round_trips(name):
    path, feeds, _ = corpus_model(name)
    net = opscope.load(path)
    data = opscope.serialize(net, "armnn")
    assert opscope.serialize(again(net, "opsn"), "armnn") == data
    assert opscope.diff(net, again(net, "opsn")) == opscope.diff(net, opscope.load(data)) == []
    np.testing.assert_equal(dict(run(opscope.load(data), feeds, "cpu")), dict(run(net, feeds, "cpu")))
    old, new = contents(path.read_bytes()), contents(data)
    for field in ("featureVersions", "inputIds", "outputIds"):
        assert new[field] == old[field]
    assert sorted(entry["layer_type"] for entry in new["layers"]) == sorted(e["layer_type"] for e in old["layers"])


@pytest.mark.parametrize("name", ["cnn_float_v2008", "cnn_uint8_v2008", "cnn_uint8_v2308", "resnet8_int8_v2308"])
def test_cut_survives_with_its_names(name):
    path, feeds, _ = corpus_model(name)
    net = opscope.load(path)
    first, last = net.nodes[0].outputs[0], net.nodes[-2].outputs[0]
    seen, part = run(net, feeds, keep=[first, last]), net.cut([first], [last])
    assert opscope.diff(part, again(part)) == []
    np.testing.assert_array_equal(run(again(part), {first: seen[first]})[last], seen[last])


@pytest.mark.parametrize("name", ["relu_v2308", "cnn_float_v2008", "cnn_uint8_v2008", "resnet8_int8_v2308"])
def test_python_source_rebuilds_the_model(name):
    net, made = opscope.load(corpus_model(name)[0].read_bytes()), {}
    exec(opscope.to_python(net), made)
    assert opscope.diff(net, made["net"]) == []


@pytest.mark.parametrize("name", ["cnn_float_v2008", "cnn_uint8_v2308"])
def test_every_byte_is_explained_and_the_weights_are_marked(name):
    path = corpus_model(name)[0]
    regions = opscope.annotate(path)
    assert_tiles(regions, path.stat().st_size)
    weights = sum(array.nbytes for array in opscope.load(path).constants.values())
    assert sum(region.size for region in regions if region.kind == "weights") == weights


@pytest.mark.parametrize("name", ["relu_v2008", "relu_v2308"])
def test_serializer_contract(name):
    net = again(opscope.load(corpus_model(name)[0]))
    [node] = net.nodes
    assert (node.name, node.op, node.attrs) == (
        "activation",
        "Activation",
        {"activationFunction": "ReLu", "a": 0, "b": 0},
    )
    assert (net.inputs["input"].quantization, net.outputs["output"].quantization) == tuple(
        map(opscope.Quantization, (1, 4))
    )
    feed = np.array([0, -5.3, 42, -42], np.float32).reshape(1, 2, 2, 1)
    assert run(net, {0: feed})[0].ravel().tolist() == run(net, {"0": feed})["0"].ravel().tolist() == [0, 0, 42, 0]


def test_a_truncated_file_is_known_although_its_root_has_lost_its_vtable():
    data = shared_path("corpus/armnn/cnn_uint8_v2008/model.armnn").read_bytes()
    assert armnn.FORMAT.recognises(data[:1000])
    with pytest.raises(opscope.OpscopeError, match=r"byte \d"):
        opscope.load(data[:1000])


def test_only_its_own_files_are_recognised():
    for path in shared_path("corpus").glob("*/*/model.*"):
        assert armnn.FORMAT.recognises(path.read_bytes()) == (path.suffix == ".armnn"), path
