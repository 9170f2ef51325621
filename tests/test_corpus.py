import numpy as np
import pytest

import opscope
from opscope_engine.runtime import seeded_feeds
from tests.corpus import CASES, CORPUS, assert_passes_check, load_case
from tests.one_op import run_onnxruntime

MODELS = [f"corpus/onnx/{name}" for name in CORPUS]
BACKENDS = ["reference", "cpu"]


def assert_same_bits(got, right):
    assert got.keys() == right.keys()
    for name in right:
        assert (got[name].shape, got[name].dtype) == (right[name].shape, right[name].dtype), name
        assert got[name].tobytes() == right[name].tobytes(), name


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("folder", MODELS + [f"cases/{name}" for name in CASES])
def test_model_gives_the_right_outputs_without_fallbacks(folder, backend):
    path, feeds, right = load_case(folder)
    net = opscope.load(path)
    assert net.problems == {}
    session = opscope.Session(net, backend=backend)
    assert_passes_check(folder, session.run(feeds), right)
    assert session.fallbacks == []


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_session_follows_the_data_to_another_number_of_boxes(backend):
    folder = "corpus/onnx/yolox_nano_nms"
    session = opscope.Session(opscope.load(load_case(folder)[0]), backend=backend)
    for file in ("case.npz", "case_crowd.npz"):
        _, feeds, right = load_case(folder, file)
        assert_passes_check(folder, session.run(feeds), right)


@pytest.mark.parametrize("folder", MODELS)
def test_looking_and_thread_count_change_no_bit(folder):
    path, feeds, _ = load_case(folder)
    net = opscope.load(path)
    session = opscope.Session(net, threads=1)
    plain = session.run(feeds)
    stepped = {
        name: array for step in session.steps(feeds, into=True) if not step.path for name, array in step.outputs.items()
    }
    assert_same_bits({name: stepped[name] for name in plain}, plain)
    assert_same_bits(opscope.Session(net, threads=3).run(feeds, keep=stepped), stepped)
    # The fifth run replays what the fourth, on other values, has traced.
    for _ in range(3):
        session.run({name: np.flip(array) for name, array in feeds.items()})
    assert_same_bits(session.run(feeds), plain)


@pytest.mark.parametrize("folder", MODELS)
def test_onnxruntime_gets_the_same_bits_from_our_copy(folder):
    path, feeds, _ = load_case(folder)
    net = opscope.load(path)
    data = opscope.serialize(net, format="onnx")
    assert_same_bits(*(dict(enumerate(run_onnxruntime(model, feeds))) for model in (data, path.read_bytes())))
    again = opscope.load(data)
    assert [node.name for node in again.nodes] == [node.name for node in net.nodes]
    assert opscope.serialize(again, format="onnx") == data


@pytest.mark.parametrize("folder", MODELS)
def test_model_runs_on_seeded_feeds(folder):
    net = opscope.load(load_case(folder)[0])
    feeds, note = seeded_feeds(net)
    assert "seeded" in note
    assert opscope.Session(net).run(feeds).keys() == net.outputs.keys()


@pytest.mark.parametrize("name", ["yunet", "ppocr_det"])
def test_input_sizes_change_from_run_to_run(name):
    path, feeds, _ = load_case(f"corpus/onnx/{name}")
    [(input_name, image)] = feeds.items()
    session = opscope.Session(opscope.load(path))
    for crop in (image[..., :64, :96], np.concatenate([image[..., :32, :32]] * 2), image[..., :64, :96]):
        right = run_onnxruntime(path.read_bytes(), {input_name: crop})
        for got, expected in zip(session.run({input_name: crop}).values(), right, strict=True):
            np.testing.assert_allclose(got, expected, rtol=0, atol=1e-4 * np.abs(expected).max(initial=1))
