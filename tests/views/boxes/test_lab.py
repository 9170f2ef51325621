import io
import json

import numpy as np
import pytest
from PIL import Image

import opscope
from opscope import NmsLab, OpscopeError
from opscope_engine.analysis.nms.box_formats import BOX_FORMATS, from_xyxy
from tests.analysis.nms.plain import plain_nms, scene
from tests.analysis.nms.yunet import INPUT_SIZE, solvay

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

BOXES = [[0, 0, 4, 4], [1, 0, 5, 4], [10, 10, 12, 12]]
SCORES = [0.9, 0.8, 0.7]
WIDE = Image.new("RGB", (400, 200), "white")


def test_result_follows_the_settings_and_a_refused_change_changes_nothing():
    lab = NmsLab(BOXES, SCORES, 0.5)
    assert lab.kept.tolist() == [0, 2]
    lab.update(iou_threshold=0.7, score_threshold=0.75)
    for bad in ({"iou_threshold": 2}, {"colour": "red"}, {"max_output": 1, "letterbox": "left"}):
        with pytest.raises(OpscopeError):
            lab.update(**bad)
    assert lab.kept.tolist() == opscope.nms(lab.boxes, lab.scores, **lab.settings).tolist() == [0, 1]


def test_repr_carries_the_values():
    lab = NmsLab(BOXES, SCORES, 0.5)
    lab.compare(iou_threshold=0.7, rules="tflite")
    lab.selected = 1
    assert repr(lab).splitlines()[:5] == [
        "NmsLab of 3 boxes",
        "ONNX, IoU 0.5: 2 kept, 1 removed. Kept: [0, 2]",
        "TFLite, IoU 0.7: 3 kept. Kept: [0, 1, 2]",
        "Kept by one only: [1]",
        "Box 1 is removed by box 0 at IoU 0.6, above the threshold 0.5.",
    ]
    lab.compare()
    assert (lab.compared, lab.differences.size) == (None, 0)


@pytest.mark.parametrize(
    ("box", "mapping"),
    [
        ([100, 50, 300, 150], {}),
        ([0.25, 0.25, 0.75, 0.75], {}),
        ([25, 25, 75, 75], {"input_size": (100, 100)}),
        ([25, 37.5, 75, 62.5], {"input_size": 100, "letterbox": "center"}),
        ([25, 12.5, 75, 37.5], {"input_size": 100, "letterbox": "top_left"}),
        ([0.375, 0.25, 0.625, 0.75], {"letterbox": "center", "box_format": "yxyx"}),
        ([0.5, 0.5, 0.25, 0.5], {"input_size": (200, 50), "letterbox": "center", "box_format": "cxcywh"}),
    ],
)
def test_coordinates_map_to_the_picture_and_a_drawn_box_maps_back(box, mapping):
    lab = NmsLab([box], [0.9], image=WIDE, **mapping)
    np.testing.assert_allclose(lab.picture_boxes, [[100, 50, 300, 150]])
    lab._draw([100, 50, 300, 150])
    np.testing.assert_allclose(lab.boxes, [box, box])
    assert lab.explanation.suppressors.tolist() == [-1, 0]


@pytest.mark.parametrize("true", BOX_FORMATS)
@pytest.mark.parametrize("stated", BOX_FORMATS)
def test_it_warns_exactly_when_the_format_is_not_the_stated_one(true, stated):
    random = np.random.default_rng(0)
    sizes = random.uniform(0.1, 0.7, (60, 2)) * WIDE.size
    low = random.random((60, 2)) * (WIDE.size - sizes)
    boxes = from_xyxy(np.hstack([low, low + sizes]), true)
    lab = NmsLab(boxes, random.random(60), image=WIDE, box_format=stated)
    assert [f"look like {true}" in warning for warning in lab.warnings] == [True] * (true != stated)


def test_it_warns_of_real_faces_in_the_wrong_format_and_not_in_the_right_one():
    boxes, scores, photo = solvay()
    lab = NmsLab(boxes, scores, 0.3, score_threshold=0.6, image=photo, input_size=INPUT_SIZE)
    assert "look like cxcywh or xywh" in lab.warnings[0]
    lab.update(box_format="cxcywh")
    assert (lab.warnings, len(lab.kept)) == ([], 29)
    assert "look like xyxy" in NmsLab(lab.picture_boxes, scores, box_format="xywh").warnings[0]


def test_it_warns_of_the_wrong_units_and_of_values_that_are_not_finite():
    assert "stated as normalised" in NmsLab(BOXES, SCORES, image=WIDE, normalized=True).warnings[0]
    assert "look normalised" in NmsLab([[0, 0, 1, 1]], [1], image=WIDE, normalized=False).warnings[0]
    lab = NmsLab([[0, 0, np.inf, 1], [0, 0, 1, 1]], [np.inf, np.nan], score_threshold=-np.inf)
    assert [warning[:11] for warning in lab.warnings] == ["1 box has a", "1 score is "]
    lab.selected = 0
    json.dumps([lab._scene, lab._shown], default=bytes.hex, allow_nan=False)
    assert lab.to_png()


def test_edits_are_undone_one_at_a_time_and_a_drag_as_one():
    lab = NmsLab(BOXES, SCORES, classes=[3, 3, 5])
    lab._move(1, [2, 0, 6, 4])
    lab._move(1, [3, 0, 7, 4], continues=True)
    assert lab.kept.tolist() == [0, 1, 2]
    lab._retype(2, "score", "0.95")
    lab._retype(2, 3, "13")
    lab._delete(0)
    assert (lab.boxes.tolist(), lab.kept.tolist()) == ([[3, 0, 7, 4], [10, 10, 12, 13]], [1, 0])
    with pytest.raises(OpscopeError, match="whole numbers"):
        lab._retype(0, "label", "1.5")
    for _ in range(4):
        lab._undo()
    assert (lab.boxes.tolist(), lab.classes.tolist()) == (BOXES, [3, 3, 5])


def test_playing_visits_the_boxes_best_first():
    lab = NmsLab(BOXES, [0.5, 0.9, 0.1], score_threshold=0.2)
    visited = []
    for step in (0, 1, 2, 3):
        lab._play(step)
        visited.append(lab.selected)
    assert visited == [None, 1, 0, 0]


def test_curves_count_what_the_plain_loop_keeps():
    boxes, scores = scene("clustered", 100)
    lab = NmsLab(boxes, scores, 0.4)
    for threshold, count in lab._curves("iou_threshold")[0]:
        assert count == len(plain_nms(boxes, scores, threshold)[0])
    kept = plain_nms(boxes, scores, 0.4)[0]
    for threshold, count in lab._curves("score_threshold")[0]:
        assert count == (scores[kept] > np.float32(threshold)).sum()


def test_png_is_repeatable_and_has_kept_boxes_solid_and_removed_ones_faint(tmp_path):
    def lab():
        return NmsLab([[40, 60, 240, 160], [60, 60, 260, 160]], [0.9, 0.8], image=WIDE)

    assert lab().to_png(tmp_path / "boxes.png") == lab().to_png() == (tmp_path / "boxes.png").read_bytes()
    png = Image.open(io.BytesIO(lab().to_png()))
    scale = png.width / 400
    row = png.height - round(100 * scale)
    kept, removed, nothing = (png.getpixel((round(x * scale), row))[0] for x in (40, 60, 100))
    assert kept < 50 < removed < nothing == 255


@pytest.mark.parametrize("image", [np.zeros((20, 40)), np.ones((1, 3, 20, 40)), np.full((20, 40, 4), -1.0)])
def test_picture_may_be_an_array_in_any_usual_layout(image):
    assert NmsLab([[0, 0, 1, 1]], [1], image=image).picture_boxes.tolist() == [[0, 0, 40, 20]]


def test_empty_lab_shows_itself_and_takes_a_first_box():
    lab = NmsLab()
    assert "image/png" in lab._repr_mimebundle_()[0]
    lab._draw([1, 2, 3, 4])
    assert lab.kept.tolist() == [0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scores": None}, "need scores"),
        ({"image": "absent.png"}, "cannot read the image"),
        ({"image": np.zeros((5, 6, 7))}, r"\[5, 6, 7\]"),
        ({"image": 3}, "PIL image"),
        ({"input_size": (0, 4)}, "input_size"),
        ({"class_names": "cat"}, "class_names"),
        ({"threshold": 0.5}, "no setting 'threshold'"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(change, cause):
    with pytest.raises(OpscopeError, match=cause):
        NmsLab(**{"boxes": BOXES, "scores": SCORES, **change})


def test_drawn_boxes_and_undo_outlast_another_image_file_picture_and_labels():
    def upload(title, data):
        lab._upload("boxes", title, 0, len(data), [data])

    table = b"image,x0,y0,x1,y1,class\na,0,0,4,4,dog\nb,5,5,9,9,cat\n"
    lab = NmsLab()
    lab._draw([1, 1, 3, 3])
    upload("boxes.csv", table)
    lab._draw([20, 20, 30, 30])
    lab._choose_image("b")
    assert (lab.boxes.tolist(), lab._shown["canUndo"]) == ([[5, 5, 9, 9]], False)
    lab._choose_image("a")
    upload("labels.txt", b"bird\ncat\nfish\ndog\n")
    upload("photo.png", lab.to_png())
    assert (lab.boxes.tolist(), lab.classes.tolist()) == ([[0, 0, 4, 4], [20, 20, 30, 30]], [3, 3])
    upload("other.csv", b"x0,y0,x1,y1\n7,7,8,8\n")
    lab._undo()
    assert len(lab.boxes) == 2
    lab._undo()
    assert (lab.boxes.tolist(), lab.classes.tolist()) == ([[0, 0, 4, 4]], [3])
    lab._undo()
    assert lab.boxes.tolist() == [[1, 1, 3, 3]]


def test_ignored_columns_are_assigned_and_that_can_be_undone(tmp_path):
    path = tmp_path / "boxes.csv"
    path.write_text("x0,y0,x1,y1,p,kind,shot\n0,0,4,4,0.25,1,a\n0,0,4,4,0.5,2,a\n5,5,9,9,0.75,1,b\n")
    lab = NmsLab(path)
    assert lab._file["columns"] == ["kind", "p", "shot"]
    with pytest.raises(OpscopeError, match="line 2"):
        lab._assign_column("score", "shot")
    for role, column in [("score", "p"), ("class", "kind"), ("image", "shot")]:
        lab._assign_column(role, column)
    assert (lab.scores.tolist(), lab.classes.tolist(), lab._file["assumptions"][1:]) == ([0.25, 0.5], [1, 2], [])
    lab._undo()
    assert (lab.scores.tolist(), lab._file["assigned"]["image"]) == ([0.25, 0.5, 0.75], "")
    lab._assign_column("class", "")
    assert lab.classes is None
