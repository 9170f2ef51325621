import numpy as np
import onnxruntime
import pytest

import opscope
from opscope import examples
from scripts import shapes


@pytest.fixture(scope="module")
def session():
    return opscope.Session(examples.detector())


def test_detector_finds_the_shapes_in_freshly_drawn_pictures(session):
    rng = np.random.default_rng(2024)
    hits = detections = objects = 0
    for _ in range(100):
        scene = shapes.draw_scene(rng)
        found = session.run({"image": shapes.as_input(scene.pixels)})
        hits += shapes.count_hits(scene, found["boxes"], found["classes"])
        detections += len(found["boxes"])
        objects += len(scene.boxes)
    assert hits / detections > 0.9
    assert hits / objects > 0.9


@pytest.mark.parametrize("index", range(6))
def test_detector_finds_just_what_each_sample_shows(session, index):
    scene = shapes.Scene(np.asarray(examples.picture(index)), **examples.truth(index))
    found = session.run(examples.feeds(index))
    assert shapes.count_hits(scene, found["boxes"], found["classes"]) == len(scene.boxes) == len(found["boxes"])


def test_detector_gives_what_onnxruntime_gives(session):
    peer = onnxruntime.InferenceSession(opscope.serialize(examples.detector(), format="onnx"))
    names = ["boxes", "scores", "classes"]
    found = session.run(examples.feeds(1))
    for name, right in zip(names, peer.run(names, examples.feeds(1)), strict=True):
        np.testing.assert_allclose(found[name], right, atol=1e-3, strict=True)


def test_several_candidates_fire_for_each_object(session):
    found = session.run(examples.feeds(0), keep=["decode/scores"])
    assert (found["decode/scores"] > 0.4).sum() >= 3 * len(found["boxes"])


def test_blank_picture_has_no_detections(session):
    found = session.run({"image": np.full((1, 3, 128, 128), 0.5, np.float32)})
    assert [found[name].shape for name in ("boxes", "scores", "classes")] == [(0, 4), (0,), (0,)]


def test_feeds_are_the_picture_as_nchw_from_0_to_1():
    image = examples.feeds(2)["image"]
    assert (image.shape, image.dtype) == ((1, 3, 128, 128), np.float32)
    assert tuple(np.round(image[0, :, 5, 90] * 255)) == examples.picture(2).getpixel((90, 5))


def test_classes_are_those_of_the_training_pictures():
    assert examples.CLASSES == shapes.CLASSES


@pytest.mark.parametrize("index", [6, -1, "0", 1.0])
def test_picture_that_does_not_exist_is_refused(index):
    with pytest.raises(opscope.OpscopeError, match="numbered 0 to 5"):
        examples.picture(index)
