"""The Boxes tab keeps what each format's NMS node keeps."""

import numpy as np
import pytest

import opscope
from opscope_engine.analysis.nms.explanation import KEPT, REMOVED
from tests.corpus import load_case, shared_path

COUNT, CLASSES = 300, 3


@pytest.fixture
def finished():
    """`finished(net, feeds)` gives a workbench whose run has ended, and the net's outputs."""
    benches = []

    def run(net, feeds, backend="reference"):
        benches.append(bench := opscope.Workbench(net, feeds, backend=backend))
        bench.stepper.run()
        assert bench.stepper.status == "finished"
        return bench, [bench.stepper.tensor(name) for name in bench.net.outputs]

    yield run
    for bench in benches:
        bench.close()


def one_node(op, domain, feeds, *constants, outputs, **attrs):
    net = opscope.Net()
    inputs = [net.input(name, array.shape, array.dtype) for name, array in feeds.items()]
    results = net.add(op, *inputs, *constants, domain=domain, outputs=outputs, **attrs)
    for result in [results] if isinstance(results, str) else results:
        net.output(result)
    return net


def grid_boxes(*shape):
    """On a coarse grid, so that many overlaps equal a threshold of 0.5."""
    rng = np.random.default_rng(1)
    corner = rng.integers(0, 12, (*shape, 2))
    return np.concatenate([corner, corner + rng.integers(2, 7, (*shape, 2))], axis=-1).astype(np.float32)


def tied_scores(*shape):
    return np.random.default_rng(2).integers(0, 33, shape).astype(np.float32) / 32


def assert_keeps_detections(lab, boxes, classes, scores, count):
    count = int(count[0])
    assert len(lab.kept) == count > 0
    np.testing.assert_allclose(lab.boxes[lab.kept], boxes[0, :count], atol=1e-6)
    np.testing.assert_array_equal(lab.classes[lab.kept], classes[0, :count])
    np.testing.assert_array_equal(lab.scores[lab.kept], scores[0, :count])


@pytest.mark.parametrize("regular", [0, 1])
@pytest.mark.parametrize("domain", ["tflite", "armnn"])
def test_ssd_post_processing_in_both_modes(finished, domain, regular):
    rng = np.random.default_rng(0)
    feeds = {"steps": rng.normal(size=(1, COUNT, 4)).astype(np.float32), "p": tied_scores(1, COUNT, CLASSES + 1)}
    anchors = rng.uniform(0.2, 0.6, (COUNT, 4)).astype(np.float32)
    op, names = {
        "tflite": (
            "TFLite_Detection_PostProcess",
            "max_detections detections_per_class use_regular_nms nms_score_threshold nms_iou_threshold num_classes "
            "y_scale x_scale h_scale w_scale",
        ),
        "armnn": (
            "DetectionPostProcess",
            "maxDetections detectionsPerClass useRegularNms nmsScoreThreshold nmsIouThreshold numClasses "
            "scaleY scaleX scaleH scaleW",
        ),
    }[domain]
    attrs = dict(zip(names.split(), (25, 9, regular, 0.5, 0.3, CLASSES, 10.0, 9.0, 5.0, 4.0), strict=True))
    bench, outputs = finished(one_node(op, domain, feeds, anchors, outputs=4, **attrs), feeds)
    assert_keeps_detections(bench.boxes, *outputs)
    assert bench.boxes.settings["box_format"] == "yxyx"


@pytest.mark.parametrize(("iou", "sigma"), [(0.5, None), (0, None), (0.5, 0), (0.5, 0.25), (1, 0.5)])
def test_tflite_nms_hard_and_soft(finished, iou, sigma):
    scores = tied_scores(COUNT) if not sigma else np.random.default_rng(3).random(COUNT, np.float32)
    feeds = {"boxes": grid_boxes(COUNT), "scores": scores}
    settings = [np.int32(200), np.float32(iou), np.float32(0.25)] + ([] if sigma is None else [np.float32(sigma)])
    op, outputs = ("NON_MAX_SUPPRESSION_V4", 2) if sigma is None else ("NON_MAX_SUPPRESSION_V5", 3)
    bench, (indices, *_, count) = finished(one_node(op, "tflite", feeds, *settings, outputs=outputs), feeds)
    assert bench.boxes.kept.tolist() == indices[:count].tolist()


def test_mnn_nms(finished):
    feeds = {"boxes": grid_boxes(COUNT), "scores": tied_scores(COUNT)}
    net = one_node("NonMaxSuppressionV2", "mnn", feeds, np.int32(60), np.float32(0.5), np.float32(0.25), outputs=1)
    bench, (indices,) = finished(net, feeds)
    assert bench.boxes.kept.tolist() == indices.tolist()


def assert_keeps_rows(lab, rows):
    kept = np.column_stack([lab.classes[lab.kept], lab.scores[lab.kept], lab.boxes[lab.kept]])
    assert len(rows)
    assert sorted(kept.tolist()) == sorted(rows.tolist())


@pytest.mark.parametrize(
    "attrs",
    [{}, {"nms_top_k": 40, "keep_top_k": 30}, {"normalized": 0, "background_label": -1}, {"nms_eta": 0.9}],
    ids=str,
)
@pytest.mark.parametrize("boxes_by_class", [False, True])
def test_paddle_multiclass_nms_for_each_picture(finished, attrs, boxes_by_class):
    if boxes_by_class:
        feeds = {"b": grid_boxes(COUNT, CLASSES), "s": tied_scores(COUNT, CLASSES), "n": np.int32([100, 200])}
    else:
        feeds = {"b": grid_boxes(2, COUNT), "s": tied_scores(2, CLASSES, COUNT)}
    net = one_node("multiclass_nms3", "paddle", feeds, outputs=3, score_threshold=0.25, nms_threshold=0.7, **attrs)
    bench, (rows, _, sizes) = finished(net, feeds)
    for item, own_rows in enumerate(np.split(rows, sizes[:1])):
        bench.boxes._choose("item", str(item))
        assert_keeps_rows(bench.boxes, own_rows)


def test_a_real_uint8_ssd_is_explained_over_its_picture(finished):
    _, feeds, _ = load_case("corpus/tflite/ssd_traffic_uint8")
    bench, _ = finished(shared_path("corpus/tflite/ssd_traffic_uint8/model.tflite"), feeds, backend="cpu")
    [node] = [node for node in bench.net.nodes if node.op == "TFLite_Detection_PostProcess"]
    assert_keeps_detections(bench.boxes, *map(bench.stepper.tensor, node.outputs))
    np.testing.assert_array_equal(bench.boxes._backdrop, feeds["normalized_input_image_tensor"][0])
    assert bench.boxes._shown["visible"] == [KEPT, REMOVED]


def test_an_int8_picture_keeps_its_brightness():
    pixels = np.random.default_rng(0).integers(90, 160, (1, 8, 9, 3))
    lab = opscope.NmsLab([[0, 0, 4, 4]], [1.0], image=(pixels - 128).astype(np.int8))
    np.testing.assert_array_equal(lab._backdrop, pixels[0])
