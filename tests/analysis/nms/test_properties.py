"""The fast path against the plain loop, and against ONNX Runtime."""

import tracemalloc

import numpy as np
import pytest

import opscope
from opscope_engine.backends.cpu.kernels.nms import greedy
from tests.analysis.nms.plain import RULES, SCENES, plain_nms, plain_soft_nms, scene
from tests.one_op import assert_matches_onnxruntime, one_op_model, run_onnxruntime

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def indexed_at_once(monkeypatch):
    """Small scenes then go through the index too."""
    monkeypatch.setattr(greedy, "PLAIN_KEPT", 1)
    monkeypatch.setattr(greedy, "PLAIN_LEFT", 0)


def assert_plain(boxes, scores, threshold, rules, eta=1):
    kept, suppressors = plain_nms(boxes, scores, threshold, rules, eta)
    assert opscope.nms(boxes, scores, threshold, rules=rules, eta=eta).tolist() == kept.tolist()
    explanation = opscope.explain_nms(boxes, scores, threshold, rules=rules, eta=eta)
    assert explanation.kept.tolist() == kept.tolist()
    assert explanation.suppressors.tolist() == suppressors.tolist()


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("name", SCENES)
def test_index_keeps_and_blames_the_same_boxes_as_the_plain_loop(name, rules, indexed_at_once):
    for seed, (count, threshold) in enumerate(
        [(2, 0.3), (17, 0.3), (258, 0), (300, 0.25), (400, 0.5), (300, 0.9), (90, 1)]
    ):
        assert_plain(*scene(name, count, seed), threshold, rules)


@pytest.mark.parametrize("rules", RULES)
def test_changing_to_the_index_midway_changes_nothing(rules):
    assert_plain(*scene("one huge", 4500), 0.4, rules)


@pytest.mark.parametrize("eta", [0.9, 0.997])
def test_falling_threshold_matches_the_plain_loop(eta):
    assert_plain(*scene("clustered", 1500), 0.9, "paddle_pixels", eta)


@pytest.mark.parametrize("name", SCENES)
@pytest.mark.parametrize("threshold", [0, 0.25, 0.5, 1])
def test_nms_keeps_what_onnxruntime_keeps(name, threshold):
    boxes, scores = scene(name, 2000, seed=3)
    inputs = [boxes[None], scores[None, None], np.int64([2000]), np.float32([threshold]), np.float32([0.1])]
    [rows] = run_onnxruntime(*one_op_model("NonMaxSuppression", inputs))
    assert opscope.nms(boxes, scores, threshold, score_threshold=0.1).tolist() == rows[:, 2].tolist()


@pytest.mark.parametrize("name", SCENES)
@pytest.mark.parametrize("centred", [0, 1])
def test_op_matches_onnxruntime_for_each_batch_item_and_class(name, centred):
    boxes = np.stack([scene(name, 900, seed)[0] for seed in range(2)])
    if centred:
        with np.errstate(all="ignore"):
            boxes[..., 2:] -= boxes[..., :2]
    scores = np.stack([scene(name, 900, seed)[1] for seed in range(6)]).reshape(2, 3, 900)
    inputs = [boxes, scores, np.int64([250]), np.float32([0.5]), np.float32([0.2])]
    assert_matches_onnxruntime("NonMaxSuppression", inputs, center_point_box=centred)


@pytest.mark.parametrize("kind", ["linear", "gaussian"])
@pytest.mark.parametrize("name", ["clustered", "on a grid", "flipped", "one huge", "identical", "long and thin"])
def test_soft_nms_follows_the_published_algorithm(name, kind):
    boxes, scores = scene(name, 500)
    kept, lowered = plain_soft_nms(boxes, scores, 0.3, kind, floor=0.1, sigma=0.4)
    settings = {"soft": kind, "score_threshold": 0.1, "sigma": 0.4}
    explanation = opscope.explain_nms(boxes, scores, 0.3, **settings)
    assert explanation.kept.tolist() == kept
    np.testing.assert_allclose(explanation.scores[kept], lowered, rtol=1e-6)
    assert opscope.nms(boxes, scores, 0.3, max_output=7, **settings).tolist() == kept[:7]


@pytest.mark.parametrize("name", ["clustered", "one huge", "identical"])
def test_memory_is_linear_in_the_boxes(name):
    opscope.nms(*scene("clustered", 2000), 0.5)
    boxes, scores = scene(name, 100_000)
    tracemalloc.start()
    try:
        opscope.nms(boxes, scores, 0.5)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200 * len(boxes)
