"""NMS on the device keeps exactly the boxes that the CPU and MegEngine keep."""

import json

import numpy as np
import pytest

import opscope
from opscope_engine.backends.cuda.jit.dialect import SIMULATED
from opscope_engine.backends.cuda.kernels.nms import nms
from tests.corpus import shared_path

NESTED = np.float32([[[0, 0, 2, 2], [0.5, 0.5, 1.5, 1.5]]])


def grid_boxes(*shape, side=12):
    """Whole corners, so that many overlaps equal a threshold, with some boxes flipped, empty, huge or not finite."""
    random = np.random.default_rng(1)
    low = random.integers(0, side, (*shape, 2))
    boxes = np.concatenate([low, low + random.integers(0, 6, (*shape, 2))], axis=-1).astype(np.float32)
    boxes[..., 40, :] = boxes[..., 40, [2, 1, 0, 3]]
    boxes[..., 3, 1], boxes[..., 5, 2], boxes[..., -1, :] = np.nan, np.inf, (-3e38, -3e38, 3e38, 3e38)
    return boxes


def assert_onnx_nms_matches_cpu(boxes, scores, limit, **attrs):
    net = opscope.Net()
    inputs = net.input("boxes", boxes.shape, "float32"), net.input("scores", scores.shape, "float32")
    net.output(net.add("NonMaxSuppression", *inputs, [limit], np.float32([0.25]), np.float32([0]), **attrs), "kept")
    feeds = {"boxes": boxes, "scores": scores}
    ours, right = (opscope.Session(net, backend).run(feeds)["kept"] for backend in ("cuda", "cpu"))
    assert len(right) > 3
    np.testing.assert_array_equal(ours, right, strict=True)


@pytest.mark.parametrize(("threshold", "kept"), [(0.2, [0]), (0.5, [0, 1])])
def test_a_nested_box_goes_only_below_its_overlap(threshold, kept):
    indices, sizes = opscope.nms_keep(NESTED, threshold, 16, backend="cuda")
    np.testing.assert_array_equal(indices, np.int32([kept + kept[-1:] * (16 - len(kept))]), strict=True)
    np.testing.assert_array_equal(sizes, np.int32([len(kept)]), strict=True)
    assert indices.flags.writeable


def test_boxes_that_the_caller_changes_are_read_anew():
    boxes = NESTED.copy()
    assert opscope.nms_keep(boxes, 0.2, 2, backend="cuda")[1] == 1
    boxes[0, 1] += 5
    assert opscope.nms_keep(boxes, 0.2, 2, backend="cuda")[1] == 2


def test_no_boxes_give_size_zero_and_five_coordinates_are_refused():
    assert opscope.nms_keep(np.zeros((1, 0, 4)), 0.5, 16, backend="cuda")[1].tolist() == [0]
    with pytest.raises(opscope.OpscopeError, match=r"\[1, 9, 5\]"):
        opscope.nms_keep(np.zeros((1, 9, 5)), 0.5, 16, backend="cuda")


def test_the_corpus_cases_match_megengine():
    names = [case["name"] for case in json.loads(shared_path("corpus/nms/about.json").read_text())["cases"]]
    with np.load(shared_path("corpus/nms/megengine.npz")) as stored:
        names = [name for name in names if not SIMULATED or stored[f"{name}:boxes"].shape[1] <= 129]
        assert {"random_129", "rounding_vs_div", "rounding_vs_f64"} <= set(names)
        for name in names:
            given = (stored[f"{name}:{part}"] for part in ("boxes", "iou_thresh", "max_output"))
            for got, part in zip(opscope.nms_keep(*given, backend="cuda"), ("indices", "sizes"), strict=True):
                np.testing.assert_array_equal(got, stored[f"{name}:{part}"], err_msg=name, strict=True)


@pytest.mark.parametrize("limit", [7, 200])
def test_a_mask_in_bands_keeps_the_same_boxes(monkeypatch, limit):
    monkeypatch.setattr(nms, "MASK_BYTES", 1)
    boxes = grid_boxes(1, 131)
    np.testing.assert_equal(*(opscope.nms_keep(boxes, 0.25, limit, backend) for backend in ("cuda", "cpu")))


@pytest.mark.parametrize("centres", [0, 1])
def test_onnx_nms_matches_the_cpu_on_ties_and_odd_boxes(centres):
    scores = np.random.default_rng(2).integers(-1, 5, (1, 3, 90)).astype(np.float32)
    scores[0, 0, :3], scores[0, 1], scores[0, 2, 20:] = (np.nan, np.inf, -0.0), -1, 0
    assert_onnx_nms_matches_cpu(grid_boxes(1, 90), scores, 40, center_point_box=centres)
