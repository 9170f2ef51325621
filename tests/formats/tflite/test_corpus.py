"""The real TFLite models: they run, step, and are saved again, and LiteRT accepts what we save."""

import io
import zipfile

import numpy as np
import pytest

import opscope
from opscope_engine.formats.byte_map.byte_map import Owner, byte_map
from tests.corpus import assert_passes_check, load_case, shared_path
from tests.formats.stepping import run_and_step
from tests.formats.tflite.litert import interpreter, names_by_index, run_on_litert
from tests.formats.tiling import assert_tiles

SSD = "ssd_traffic_uint8"
MODELS = [
    "face_detection_fp16",
    "hand_recrop_float",
    "hello_world_int8",
    "micro_speech_int8",
    "mobilenet_v1_025_uint8",
    "person_detect_int8",
    "resnet8_float",
    "resnet8_int8",
    SSD,
    "vww_96_int8",
]

pytestmark = pytest.mark.filterwarnings("ignore:.*quantized_dimension")


def case(name):
    _, feeds, right = load_case(f"corpus/tflite/{name}")
    return shared_path(f"corpus/tflite/{name}/model.tflite"), feeds, right


def check(name, outputs, right):
    if name != SSD:
        assert_passes_check(f"corpus/tflite/{name}", outputs, right)
        return
    assert {key: (y.shape, y.dtype) for key, y in outputs.items()} == {k: (y.shape, y.dtype) for k, y in right.items()}
    for key in right:
        if key.startswith("TFLite_Detection_PostProcess"):
            np.testing.assert_allclose(outputs[key], right[key], atol=1e-6)


def steps_of(path):
    if not path.with_name("steps.npz").exists():
        return {}
    names = names_by_index(path.read_bytes())
    with np.load(path.with_name("steps.npz")) as steps:
        return {names[int(key.removeprefix("t:"))]: steps[key] for key in steps}


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", MODELS)
def test_model_passes_its_check_and_steps_to_the_same_bits(name, backend):
    path, feeds, right = case(name)
    outputs, stepped = run_and_step(opscope.load(path), backend, feeds)
    check(name, outputs, right)
    recorded = steps_of(path)
    assert recorded or "int8" not in name
    for key, expected in recorded.items():
        bound = 1e-4 * np.abs(expected).max(initial=1) if expected.dtype.kind == "f" else 0
        assert (stepped[key].shape, stepped[key].dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(stepped[key].astype(float), expected, rtol=0, atol=bound, err_msg=key)


@pytest.mark.parametrize("name", MODELS)
def test_model_survives_both_formats_and_litert_runs_our_file(name):
    path, feeds, right = case(name)
    net = opscope.load(path)
    assert net.problems == {}
    through_opsn = opscope.load(opscope.serialize(net))
    data = opscope.serialize(through_opsn, "tflite")
    saved = opscope.load(data)
    assert opscope.diff(net, through_opsn) == opscope.diff(net, saved) == []
    assert names_by_index(data) == names_by_index(path.read_bytes())
    check(name, opscope.Session(saved).run(feeds), right)
    check(name, run_on_litert(data, feeds), right)


@pytest.mark.parametrize("name", ["resnet8_int8", "resnet8_float"])
def test_litert_runs_the_middle_of_a_model(name):
    path, _, _ = case(name)
    net, steps = opscope.load(path), steps_of(path)
    first, last = net.nodes[3].outputs[0], net.nodes[11].outputs[0]
    part = net.cut(inputs=[first], outputs=[last])
    data = opscope.serialize(part, "tflite")
    assert len(part.nodes) == 8
    assert opscope.diff(part, opscope.load(data)) == []
    np.testing.assert_array_equal(run_on_litert(data, {first: steps[first]})[last], steps[last])


def test_open_batch_size_takes_several_items():
    path, feeds, _ = case("resnet8_int8")
    net = opscope.load(path)
    [(name, image)] = feeds.items()
    assert net.inputs[name].shape == ("batch", 32, 32, 3)
    feeds = {name: np.concatenate([image, image[:, ::-1], ~image])}
    [(key, right)] = run_on_litert(net, feeds).items()
    np.testing.assert_array_equal(opscope.Session(net).run(feeds)[key], right)


def test_bias_with_an_axis_that_it_lacks_gets_a_warning():
    with pytest.warns(UserWarning, match="14 one-dimensional tensors.*quantized_dimension"):
        opscope.load(case("person_detect_int8")[0])


def test_signature_and_zip_survive_a_save():
    path = case("hello_world_int8")[0]
    data = opscope.serialize(opscope.load(path), "tflite")
    assert interpreter(data).get_signature_list() == interpreter(path.read_bytes()).get_signature_list() != {}
    path = case("face_detection_fp16")[0]
    data = opscope.serialize(opscope.load(path), "tflite")
    with zipfile.ZipFile(io.BytesIO(data)) as ours, zipfile.ZipFile(path) as theirs:
        assert ours.namelist() == theirs.namelist()
    assert b"TFLITE_METADATA" in data


@pytest.mark.parametrize("name", ["face_detection_fp16", "micro_speech_int8", "resnet8_int8"])
def test_every_byte_is_explained_and_linked(name):
    path = case(name)[0]
    net, found = opscope.load(path), byte_map(path)
    assert_tiles(found.regions, path.stat().st_size)
    assert found.format == "tflite"
    assert not found.regions.damage
    assert found.sizes.by_kind.get("unreached", 0) < 0.01 * path.stat().st_size
    assert {owner.name for owner in found.sizes.by_node} >= {node.name for node in net.nodes}
    largest = max(net.constants, key=lambda key: net.constants[key].size)
    [weights] = [region for region in found.regions_of(Owner("tensor", largest)) if region.kind == "weights"]
    np.testing.assert_array_equal(weights.value, net.constants[largest], strict=True)


def test_python_source_rebuilds_a_model():
    net, space = opscope.load(case("micro_speech_int8")[0].read_bytes()), {}
    source = opscope.to_python(net)
    exec(source, space)
    assert "DEPTHWISE_CONV_2D" in source
    assert opscope.diff(net, space["net"]) == []
