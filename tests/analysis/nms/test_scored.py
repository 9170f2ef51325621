import subprocess
import sys

import numpy as np
import pytest

import opscope
from opscope import OpscopeError
from tests.analysis.nms.plain import RULES, plain_nms, scene
from tests.corpus import load_case
from tests.one_op import one_op_model, run_opscope

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

# Boxes 0 and 1 overlap at IoU 0.6; 2 and 3 stand alone.
BOXES = [[0, 0, 4, 4], [1, 0, 5, 4], [10, 10, 12, 12], [20, 20, 22, 22]]
SCORES = [0.9, 0.8, 0.7, 0.2]


def test_every_format_gives_the_same_boxes():
    boxes, scores = scene("on a grid", 300)
    x0, y0, x1, y1 = boxes.T
    w, h, cx, cy = x1 - x0, y1 - y0, (x0 + x1) / 2, (y0 + y1) / 2
    written = {
        "yxyx": (y0, x0, y1, x1),
        "xywh": (x0, y0, w, h),
        "yxhw": (y0, x0, h, w),
        "cxcywh": (cx, cy, w, h),
        "cycxhw": (cy, cx, h, w),
    }
    right = plain_nms(boxes, scores, 0.2)[0].tolist()
    for box_format, columns in written.items():
        assert opscope.nms(np.array(columns).T, scores, 0.2, box_format=box_format).tolist() == right


@pytest.mark.parametrize(
    "limits", [{}, {"max_output": 40}, {"max_per_class": 9}, {"max_output": 20, "max_per_class": 7}]
)
@pytest.mark.parametrize("agnostic", [False, True])
def test_classes_and_limits_match_a_plain_count(limits, agnostic):
    boxes, scores = scene("clustered", 400)
    classes = np.random.default_rng(1).choice([-3, 0, 7, 10**12], 400)
    groups = [np.arange(400)] if agnostic else [np.flatnonzero(classes == label) for label in set(classes)]
    survivors = [box for group in groups for box in group[plain_nms(boxes[group], scores[group], 0.3)[0]]]
    right = []
    for box in sorted(survivors, key=lambda box: (-scores[box], box)):
        if sum(classes[right] == classes[box]) < limits.get("max_per_class", 400):
            right.append(box)
    right = right[: limits.get("max_output")]
    settings = {"classes": classes, "class_agnostic": agnostic, **limits}
    assert opscope.nms(boxes, scores, 0.3, **settings).tolist() == right
    explanation = opscope.explain_nms(boxes, scores, 0.3, **settings)
    assert explanation.kept.tolist() == right
    assert set(explanation.suppressors[explanation.fates == "removed"]) <= set(right)
    assert all(explanation.why(box).startswith(f"Box {box} is ") for box in range(400))


def test_paddles_rules_give_what_its_runtime_gave():
    _, feeds, right = load_case("corpus/paddle/multiclass_nms3")
    boxes, scores = feeds["boxes"][0], feeds["scores"][0, 1]
    top = np.argsort(-scores, kind="stable")[:200]
    kept = opscope.nms(boxes[top], scores[top], 0.3, score_threshold=0.05, max_output=20, rules="paddle")
    assert top[kept].tolist() == right["save_infer_model/scale_1.tmp_0"].ravel().tolist()


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_op_treats_nan_and_inf_as_nms_does(backend):
    boxes = np.float32([[[0, 0, 4, 4], [0, 0, np.inf, 4], [0, 0, 4, 4], [np.nan, 0, 4, 4]]])
    inputs = [boxes, np.float32([[[np.nan, np.inf, 2, 1]]]), np.int64([9]), np.float32([0])]
    [rows] = run_opscope(*one_op_model("NonMaxSuppression", inputs), backend)
    assert rows[:, 2].tolist() == [1, 2, 3]


def test_only_tflite_admits_a_score_equal_to_the_threshold():
    counts = {rules: len(opscope.nms(BOXES, SCORES, 1, score_threshold=0.2, rules=rules)) for rules in RULES}
    assert counts == {"onnx": 3, "megengine": 3, "tflite": 4, "paddle": 3, "paddle_pixels": 3}


def test_ties_across_classes_go_by_index_or_by_class_as_the_runtime_has_it():
    orders = {rules: opscope.nms(BOXES[1:], [1, 1, 1], 0.5, classes=[1, 2, 0], rules=rules).tolist() for rules in RULES}
    assert (orders["onnx"], orders["megengine"], orders["paddle"]) == ([0, 1, 2], [2, 1, 0], [2, 0, 1])


def test_scores_of_both_signs_and_infinite_ones_rank_as_numbers_and_nan_is_never_kept():
    scores = [-0.0, np.nan, -np.inf, 0.0, np.inf, -2, 1e-45, -1e-45]
    boxes = np.arange(8)[:, None] * 2 + [0, 0, 1, 1]
    assert opscope.nms(boxes, scores, 0.5).tolist() == [4, 6, 0, 3, 7, 5, 2]
    assert opscope.nms(boxes, scores, 0.5, score_threshold=0).tolist() == [4, 6]
    assert opscope.nms(boxes, scores, 0.5, score_threshold=np.inf).tolist() == []
    assert "NaN" in opscope.explain_nms(boxes, scores, 0.5).why(1)


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("soft", [None, "gaussian"])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300])
def test_box_that_is_not_finite_overlaps_nothing(rules, soft, bad):
    boxes = [[0, 0, bad, 4], [0, 0, 4, 4], [0, 0, bad, 4]]
    explanation = opscope.explain_nms(boxes, [3, 2, 1], 0.1, rules=rules, soft=soft)
    assert (explanation.kept.tolist(), explanation.scores.tolist()) == ([0, 1, 2], [3, 2, 1])
    assert "NaN or Inf" in explanation.why(2)


@pytest.mark.parametrize(
    "settings", [{}, {"soft": "linear"}, {"classes": [], "max_per_class": 1, "class_agnostic": True}]
)
def test_empty_input_gives_empty_output(settings):
    for boxes in ([], np.empty((0, 4))):
        kept = opscope.nms(boxes, [], 0.5, **settings)
        assert (kept.shape, kept.dtype) == ((0,), np.int64)
        assert opscope.explain_nms(boxes, [], 0.5, **settings).fates.shape == (0,)


def test_each_of_the_four_fates_is_explained():
    explanation = opscope.explain_nms(BOXES, SCORES, 0.5, score_threshold=0.3, max_output=1)
    assert explanation.fates.tolist() == ["kept", "removed", "past_maximum", "under_threshold"]
    assert explanation.suppressors.tolist() == [-1, 0, -1, -1]
    np.testing.assert_array_equal(explanation.ious, np.float32([np.nan, 0.6, np.nan, np.nan]))
    assert [explanation.why(box) for box in range(4)] == [
        "Box 0 is kept: no better box that is kept overlaps it. It removes 1 box.",
        "Box 1 is removed by box 0 at IoU 0.6, above the threshold 0.5.",
        "Box 2 is past the maximum: 1 better box is already kept.",
        "Box 3 is under the score threshold: its score 0.2 is not above 0.3.",
    ]


@pytest.mark.parametrize(
    ("threshold", "settings", "words"),
    [
        (0.7, {}, "overlaps box 0 most, at IoU 0.6, which is not above the threshold 0.7"),
        (0.5, {"classes": [0, 1, 0, 0]}, "of another class"),
        (0.5, {"soft": "linear"}, "lowered its score from 0.8 to 0.32"),
        (0.5, {"soft": "linear", "score_threshold": 0.4}, "removed by box 0 at IoU 0.6: Soft-NMS"),
        (0.8, {"eta": 0.5}, "above the threshold 0.4 to which eta had lowered it"),
    ],
)
def test_explanation_names_the_cause_that_applies(threshold, settings, words):
    assert words in opscope.explain_nms(BOXES, SCORES, threshold, **settings).why(1)


def test_arguments_are_left_alone_and_later_changes_do_not_reach_an_explanation():
    boxes, scores = np.float32(BOXES), np.float32(SCORES)
    opscope.nms(boxes, scores, 0.5, soft="linear")
    explanation = opscope.explain_nms(boxes, scores, 0.5)
    assert scores.tolist() == np.float32(SCORES).tolist()
    boxes[:], scores[:] = 0, 0
    assert explanation.scores[0] == np.float32(0.9)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"boxes": np.zeros((4, 5))}, r"\[N, 4\], but are \[4, 5\]"),
        ({"boxes": [BOXES]}, "one batch item"),
        ({"boxes": [[0, 0, 1, 1], [0]]}, "array of numbers"),
        ({"boxes": "boxes"}, "real numbers"),
        ({"scores": SCORES[:3]}, r"4 boxes, so scores must be \[4\]"),
        ({"scores": np.ones((4, 80))}, "argmax"),
        ({"classes": [0]}, r"classes must be \[4\]"),
        ({"classes": [0, 0.5, 1, 1]}, "whole numbers"),
        ({"iou_threshold": -0.1}, "from 0 to 1"),
        ({"iou_threshold": 1.01}, "from 0 to 1"),
        ({"iou_threshold": np.nan}, "iou_threshold"),
        ({"iou_threshold": None}, "iou_threshold must be a number"),
        ({"score_threshold": np.nan}, "score_threshold"),
        ({"max_output": 0}, "at least 1"),
        ({"max_per_class": 1.5}, "whole number"),
        ({"box_format": "ltrb"}, "'xyxy'"),
        ({"rules": "caffe"}, "'megengine'"),
        ({"soft": True}, "'linear', 'gaussian' or 'gaussian_cut'"),
        ({"soft": "gaussian", "sigma": 0}, "sigma"),
        ({"soft": "linear", "scores": [1, 1, -1, 1]}, "box 2 has -1"),
        ({"soft": "linear", "eta": 0.5}, "eta"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, cause):
    for function in (opscope.nms, opscope.explain_nms):
        with pytest.raises(OpscopeError, match=cause):
            function(**{"boxes": BOXES, "scores": SCORES, "iou_threshold": 0.5, **change})


def test_importing_opscope_does_not_load_numba():
    code = "import sys, opscope; opscope.nms; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
