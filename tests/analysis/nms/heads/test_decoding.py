"""Each head is found, and gives back the boxes that were encoded."""

import numpy as np
import pytest

import opscope
from tests.analysis.nms.heads import encoders as e
from tests.analysis.nms.heads.encoders import BOXES, CLASSES, HEIGHT, SCORES, WIDTH
from tests.corpus import load_case, shared_path

FRAME = np.float32([WIDTH, HEIGHT] * 2)
ULTRAFACE = (8, 16, 32, 64), ((10, 16, 24), (32, 48), (64, 96), (128, 192, 256))
RETINAFACE = e.STRIDES, ((16, 32), (64, 128), (256, 512))
ONE_CLASS, AFTER_BACKGROUND = [0, 0, 0], [label + 1 for label in CLASSES]


def turned(rows):
    return rows.transpose(0, 2, 1)


def tensorflow_table():
    boxes = e.padded((BOXES / FRAME)[:, [1, 0, 3, 2]])
    return [boxes, e.padded(CLASSES)[..., 0], e.padded(SCORES)[..., 0], np.float32([3])]


def with_mask_coefficients():
    rows = e.yolo_rows(False)
    noise = np.random.default_rng(0).normal(size=(1, rows.shape[1], 32))
    return [turned(np.dstack([rows, noise])), np.ones((1, 32, HEIGHT // 4, WIDTH // 4))]


def decoded_apart():
    rows = e.yolo_rows(False)
    return [np.dstack([rows[..., :2] - rows[..., 2:4] / 2, rows[..., :2] + rows[..., 2:4] / 2]), turned(rows[..., 4:])]


CASES = {
    "yolov5": ("yolov5", lambda: [e.yolo_rows(True, 3)], CLASSES),
    "yolov5 turned": ("yolov5", lambda: [turned(e.yolo_rows(True, 3))], CLASSES),
    "yolov5 normalised NHWC": ("yolov5", lambda: [e.yolo_rows(True, 3, FRAME)], CLASSES),
    "yolox decoded and normalised": ("yolov5", lambda: [e.yolo_rows(True, 1, FRAME)], CLASSES),
    "yolov8": ("yolov8", lambda: [turned(e.yolo_rows(False))], CLASSES),
    "yolov8 in rows, normalised NHWC": ("yolov8", lambda: [e.yolo_rows(False, 1, FRAME)], CLASSES),
    "yolov8 with masks": ("yolov8", with_mask_coefficients, CLASSES),
    "yolox": ("yolox", lambda: [e.flat(e.yolox())], CLASSES),
    "yolox turned": ("yolox", lambda: [turned(e.flat(e.yolox()))], CLASSES),
    "yolox maps": ("yolox", lambda: e.maps(e.yolox()), CLASSES),
    "yolox maps NHWC": ("yolox", lambda: e.maps(e.yolox(), True)[::-1], CLASSES),
    "yolox apart": ("yolox", lambda: e.apart(e.yolox(), 4, 5), CLASSES),
    "yunet": ("yunet", e.yunet, ONE_CLASS),
    "scrfd": ("scrfd", e.scrfd, ONE_CLASS),
    "fastestdet": ("fastestdet", lambda: [e.fastestdet().transpose(0, 3, 1, 2)], CLASSES),
    "fastestdet NHWC": ("fastestdet", lambda: [e.fastestdet()], CLASSES),
    "yolov5 maps": ("yolov5_raw", lambda: e.maps(e.yolov5_raw()), CLASSES),
    "yolov5 by anchor": ("yolov5_raw", lambda: [v.transpose(2, 0, 1, 3)[None] for v in e.yolov5_raw()], CLASSES),
    "yolov8 maps": ("yolov8_raw", lambda: e.maps(e.yolov8_raw()), CLASSES),
    "yolov8 maps apart NHWC": ("yolov8_raw", lambda: e.apart(e.yolov8_raw(), 64), CLASSES),
    "ultraface": ("ssd", lambda: e.ssd(e.anchors_of(*ULTRAFACE)), AFTER_BACKGROUND),
    "retinaface": ("ssd", lambda: e.ssd(e.anchors_of(*RETINAFACE)), AFTER_BACKGROUND),
    "palm NHWC": ("mediapipe", lambda: e.mediapipe((8, 16), (2, 6), 7), ONE_CLASS),
    "full-range face NHWC": ("mediapipe", lambda: e.mediapipe((4,), (1,), 6), ONE_CLASS),
    "detr": ("detr", lambda: e.detr(True), CLASSES),
    "detr with sigmoids": ("detr", lambda: e.detr(False), CLASSES),
    "yolo-nas": ("corners", decoded_apart, CLASSES),
    "yolov10": ("table", lambda: [e.padded(BOXES, SCORES, CLASSES)], CLASSES),
    "yolov7": ("table", lambda: [e.padded([0] * 3, BOXES, CLASSES, SCORES)[0, :3]], CLASSES),
    "paddle": ("table", lambda: [e.padded(CLASSES, SCORES, BOXES)[0, :3], np.int32([3])], CLASSES),
    "caffe": ("table", lambda: [e.padded([0] * 3, CLASSES, SCORES, BOXES / FRAME)[None]], CLASSES),
    "mmdeploy": ("table", lambda: [e.padded(BOXES, SCORES), e.padded(CLASSES)[..., 0].astype(int)], CLASSES),
    "tensorflow NHWC": ("table", tensorflow_table, CLASSES),
}


def decode(arrays, channels_last=False, batch=1, **settings):
    net = opscope.Net()
    shape = (batch, HEIGHT, WIDTH, 3) if channels_last else (batch, 3, HEIGHT, WIDTH)
    net.output(net.add("Identity", net.input("picture", shape)))
    outputs = {f"out{at}": array for at, array in enumerate(arrays)}
    return opscope.decode_boxes(net, {"picture": np.zeros(shape, np.float32)}, outputs, **settings)


def assert_has_the_objects(found, classes, pixels=0.01, score=1e-5):
    best = np.argsort(-found.scores)[: np.count_nonzero(found.scores > 0.5)]
    np.testing.assert_allclose(found.boxes[best], BOXES, atol=pixels)
    np.testing.assert_allclose(found.scores[best], SCORES, atol=score)
    assert found.classes[best].tolist() == classes


@pytest.mark.parametrize("case", CASES)
def test_head_is_worked_out_and_its_settings_give_the_same_boxes(case):
    head, encode, classes = CASES[case]
    arrays = encode()
    found = decode(arrays, "NHWC" in case)
    assert found.head == head
    assert_has_the_objects(found, classes)
    again = decode(arrays, "NHWC" in case, head=head, **found.settings)
    np.testing.assert_array_equal(again.boxes, found.boxes)
    assert not any("wrong" in text for text in again.assumptions)


def test_anchors_and_strides_can_be_given():
    strides, sizes = (16, 64), (((20, 40), 30), (120,))
    anchors = e.anchors_of(strides, sizes)
    with pytest.raises(opscope.OpscopeError, match="no head that opscope knows fits"):
        decode(e.ssd(anchors))
    assert_has_the_objects(decode(e.ssd(anchors), strides=strides, anchors=sizes), AFTER_BACKGROUND)
    assert_has_the_objects(decode(e.ssd(anchors), head="ssd", anchors=anchors / FRAME), AFTER_BACKGROUND)


def test_ssd_mobilenet_has_the_anchors_of_tensorflows_generator():
    net = opscope.Net()
    net.output(net.add("Identity", net.input("picture", (1, 300, 300, 3))))
    logits = np.full((1, 1917, 3), -5, np.float32)
    found = opscope.decode_boxes(net, {}, {"a": np.zeros((1, 1917, 4), np.float32), "b": logits}, "ssd")
    np.testing.assert_allclose(
        (found.boxes[:2, 2:] - found.boxes[:2, :2]) / 300, [[0.1, 0.1], [0.28284, 0.14142]], 1e-4
    )
    np.testing.assert_allclose(
        (found.boxes[[0, -1], 2:] + found.boxes[[0, -1], :2]) / 600, [[1 / 38] * 2, [0.5] * 2], 1e-4
    )


def test_quantised_outputs_count_by_their_real_values():
    rows = turned(e.yolo_rows(False, 1, FRAME))
    net = opscope.Net()
    net.input("picture", (1, HEIGHT, WIDTH, 3))
    stored = net.add("QuantizeLinear", net.input("rows", rows.shape), np.float32(1 / 255), np.int8(-128))
    net.output(stored)
    found = opscope.decode_boxes(net, {}, [(np.rint(rows * 255) - 128).astype(np.int8)])
    assert_has_the_objects(found, CLASSES, pixels=1.5, score=0.002)


def test_item_chooses_in_the_batch():
    rows = e.yolo_rows(True, 3)
    assert_has_the_objects(decode([np.concatenate([rows * 0, rows])], batch=2, item=1), CLASSES)


def test_own_function_gets_the_outputs_by_name():
    found = decode([BOXES / 2], head=lambda outputs: (outputs["out0"] * 2, SCORES, CLASSES))
    assert_has_the_objects(found, CLASSES)


@pytest.mark.parametrize(
    "shapes",
    [
        [(1, 1000)],
        [(1, 197, 64)],
        [(1, 21, 32, 40)],
        [(1, 96, 32, 40), (1, 96, 16, 20), (1, 96, 8, 10)],
        [(1, 777, 4), (1, 777, 2)],
        [(1, 6)],
        [(0, 4), ()],
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", range(3))
def test_what_is_no_detector_is_refused(shapes, seed):
    noise = np.random.default_rng(seed)
    with pytest.raises(opscope.OpscopeError, match="no head that opscope knows fits"):
        decode([noise.normal(size=shape) for shape in shapes])


def test_infinite_values_are_no_class_ids():
    with pytest.raises(opscope.OpscopeError, match="a whole class id"):
        decode([np.column_stack([BOXES, SCORES, np.full(len(BOXES), np.inf)])[None]], head="table")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"head": "yolo9000"}, "head must be 'table'"),
        ({"head": "yunet"}, "do not fit the head 'yunet': it needs one output of boxes"),
        ({"head": "yolox", "strides": (8, 16)}, r"strides \(8, 16\) do not give 1680 rows"),
        ({"head": "yolox", "anchors": "ultraface"}, "it has no anchors"),
        ({"strides": (0, 8)}, "whole numbers of pixels"),
        ({"head": lambda outputs: outputs}, "must return"),
        ({"item": 1}, "item must be from 0 to 0"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(settings, cause):
    with pytest.raises(opscope.OpscopeError, match=cause):
        decode([e.flat(e.yolox())], **settings)


def real(relative):
    _, feeds, outputs = load_case(f"corpus/{relative}")
    return opscope.load(next(shared_path(f"corpus/{relative}").glob("model.*"))), feeds, outputs


@pytest.mark.parametrize(
    ("model", "head", "count", "label"),
    [
        ("onnx/yunet", "yunet", 29, 0),
        ("onnx/fastestdet", "fastestdet", 1, 15),
        ("tflite/face_detection_fp16", "mediapipe", 1, 0),
        ("onnx/ultraface_rfb320", "corners", 1, 1),
        ("mnn/wild_ultraface_slim320", "ssd", 1, 1),
        ("mnn/wild_ultraface_slim320_quant", "ssd", 1, 1),
    ],
)
def test_real_detectors_find_what_their_photos_show(model, head, count, label):
    found = opscope.decode_boxes(*real(model))
    kept = opscope.nms(found.boxes, found.scores, 0.3, score_threshold=0.65 if count == 1 else 0.6)
    assert (found.head, len(kept), found.classes[kept[0]]) == (head, count, label)
    if "ultraface" in model:
        np.testing.assert_allclose(found.boxes[kept[0]] * 512 / ([320, 240] * 2), [180, 61, 268, 174], atol=12)


def test_class_ids_of_a_real_ssd_are_not_scores():
    net, feeds, outputs = real("tflite/ssd_traffic_uint8")
    found, name = opscope.decode_boxes(net, feeds, outputs), "TFLite_Detection_PostProcess"
    np.testing.assert_array_equal(found.classes, outputs[f"{name}:1"][0])
    np.testing.assert_array_equal(found.scores, outputs[f"{name}:2"][0])
    np.testing.assert_array_equal(found.boxes, outputs[name][0][:, [1, 0, 3, 2]] * 256)


@pytest.mark.parametrize("model", ["onnx/ppocr_det", "onnx/superres", "tflite/hand_recrop_float", "mnn/tiny_conv"])
def test_real_models_without_boxes_are_refused(model):
    with pytest.raises(opscope.OpscopeError, match="no head"):
        opscope.decode_boxes(*real(model))
