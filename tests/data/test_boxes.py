import csv
import io
import json

import numpy as np
import pytest
from PIL import Image

import opscope

CORNERS = [[10, 20, 50.5, 60], [12, 20, 52, 60], [100, 10, 140, 30]]
SIZED = [[10, 20, 40.5, 40], [12, 20, 40, 40], [100, 10, 40, 20]]
SCORES = np.float32([0.9, 0.8, 0.75]).tolist()
CSV = "x0,y0,x1,y1,score,class\n10,20,50.5,60,0.9,1\n12,20,52,60,0.8,1\n100,10,140,30,0.75,0\n"
YOLO = "1 0.25 0.5 0.25 0.5 0.9\n1 0.26 0.5 0.25 0.5 0.8\n0 0.75 0.25 0.125 0.25 0.75\n"
RESULTS = [
    *(
        {"image_id": 42, "category_id": 18, "bbox": box, "score": score}
        for box, score in zip(SIZED, SCORES, strict=True)
    ),
    {"image_id": 7, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5},
]
ANNOTATIONS = {
    "images": [{"id": 1, "file_name": "val/empty.jpg"}, {"id": 2, "file_name": "val/street.jpg"}],
    "annotations": [{"id": 5, "image_id": 2, "category_id": 3, "bbox": [1, 2, 3, 4], "iscrowd": 0}],
    "categories": [{"id": 3, "name": "car"}],
}


def read(text, **options):
    return opscope.read_boxes(text.encode(), **options)


def png(size):
    Image.new("RGB", size).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        CSV.encode(),
        CSV.encode("utf-8-sig"),
        CSV.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CSV.replace(",", ";").replace(".", ",").encode(),
        CSV.replace("x0,y0,x1,y1,score,class", "X Min,Y Min,X Max,Y Max,CONFIDENCE,Label").encode(),
        CSV.replace("x0,y0,x1,y1", "x1,y1,x2,y2").encode(),
        ("Detections of 2024\n\n" + CSV.replace("\n", "\n,,,,,\n")).encode(),
        CSV.partition("\n")[2].encode(),
    ],
    ids=["clean", "bom", "utf-16 tabs", "decimal commas", "other names", "from one", "title", "no header"],
)
def test_csv_as_people_save_it_gives_the_same_boxes(data):
    found = opscope.read_boxes(data)
    assert (found.boxes.tolist(), found.scores.tolist(), found.classes.tolist()) == (CORNERS, SCORES, [1, 1, 0])
    assert found.box_format == "xyxy"


def test_columns_are_found_by_name_and_a_pictures_size_is_no_box():
    text = "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,640,480,dog,1,2,3,4\nb.jpg,640,480,cat,5,6,7,8\n"
    found = read(text, image_id="a.jpg")
    assert (found.boxes.tolist(), found.class_names[found.classes[0]]) == ([[1, 2, 3, 4]], "dog")
    assert found.assumptions[0] == "No column is known to be the score, so each counts as 1."
    assert found.assumptions[1].startswith("Ignored: 'width', 'height'. To read one")
    assert read("x0,y0,x1,y1\n1,2,3,4\n").assumptions == ("The file has no scores, so each counts as 1.",)
    assert read(text, image_id="b", class_names=["bird", "dog", "cat"]).classes.tolist() == [2]


def as_csv(records):
    writer = csv.DictWriter(file := io.StringIO(), records[0])
    writer.writeheader()
    writer.writerows(records)
    return file.getvalue()


def detections(image, score, label):
    rows = [(7, SIZED[0], 0.5, 3), (7.0, SIZED[1], 0.25, 4.0), (8, SIZED[2], 0.75, 5)]
    return [dict(zip((image, "bbox", score, label), row, strict=True)) for row in rows]


@pytest.mark.parametrize("written", [as_csv, json.dumps, str])
@pytest.mark.parametrize(
    "names",
    [
        ("img", "det_score", "class_idx"),
        ("frame_id", "confidence_score", "cls"),
        ("frame_index", "confidence", "label"),
    ],
)
def test_other_programs_names_for_the_columns_are_known(written, names):
    found = read(written(detections(*names)), image_id=7)
    assert (found.boxes.tolist(), found.scores.tolist(), found.classes.tolist()) == (SIZED[:2], [0.5, 0.25], [3, 4])
    [doubt] = found.assumptions
    assert "does not say what the numbers of 'bbox' mean" in doubt
    stated = read(written(detections(*names)), image_id=7, box_format="xyxy")
    assert (stated.box_format, stated.assumptions) == ("xyxy", ())


@pytest.mark.parametrize("written", [as_csv, json.dumps])
def test_each_ignored_column_is_named_and_can_be_assigned(tmp_path, written):
    (path := tmp_path / "boxes").write_text(written(detections("shot", "p", "kind")))
    notice = "Ignored: 'shot', 'p', 'kind'. All boxes count as one picture's."
    assert notice in repr(opscope.read_boxes(path))
    assert notice in repr(opscope.NmsLab(path))
    found = opscope.read_boxes(path, image_id=8, columns={"image": "shot", "score": "P", "class": "kind"})
    assert (found.scores.tolist(), found.classes.tolist(), "Ignored" in repr(found)) == ([0.75], [5], False)
    with pytest.raises(opscope.OpscopeError, match="no column 'q'; it has shot, bbox, p, kind"):
        opscope.read_boxes(path, columns={"score": "q"})


def test_any_columns_can_be_the_box_and_a_known_one_can_be_left_out():
    found = read("d,c,b,a,score\n4,3,2,1,0.5\n", columns={"box": list("abcd"), "score": None}, box_format="xyxy")
    assert (found.boxes.tolist(), found.scores.tolist(), found.box_format) == ([[1, 2, 3, 4]], [1], "xyxy")
    for text in ("bbox;score\n[1, 2, 3, 4];0,5\n", "bbox,score\n1 2 3 4,0.5\n"):
        assert (read(text).boxes.tolist(), read(text).scores.tolist()) == ([[1, 2, 3, 4]], [0.5])


def test_a_row_of_totals_is_no_box_but_a_class_may_be_called_total():
    text = "class,x0,y0,x1,y1\ndate,1,2,3,4\nshop,5,6,7,8\n"
    assert [len(read(text + last).boxes) for last in ("Total,6,8,10,12", "total,6,8,10,13")] == [2, 3]


def test_coco_ids_that_are_written_as_floats_keep_their_names():
    floats = json.loads(json.dumps(ANNOTATIONS), parse_int=float)
    found = read(json.dumps({**floats, "images": ANNOTATIONS["images"]}), image_id="street.jpg")
    assert (found.classes.tolist(), found.class_names) == ([3], {3: "car"})


def test_classes_that_differ_only_in_spelling_are_pointed_out():
    found = read("x0,y0,x1,y1,score,class\n1,2,3,4,1,dog\n1,2,3,4,1,Dog\n")
    assert found.assumptions == ("'Dog' and 'dog' are spelt differently, so they count as different classes.",)


def test_a_bare_x_and_y_are_said_to_be_assumed_until_the_format_is_given():
    text = "x,y,w,h,score\n5,5,2,2,0.5\n"
    assert (read(text).box_format, "top left corner" in read(text).assumptions[0]) == ("xywh", True)
    assert (read(text, box_format="cxcywh").box_format, read(text, box_format="cxcywh").assumptions) == ("cxcywh", ())


def test_yolo_text_with_and_without_confidence():
    scored, plain = read(YOLO), read("\n".join(line.rpartition(" ")[0] for line in YOLO.splitlines()))
    assert (scored.scores.tolist(), plain.scores.tolist()) == (SCORES, [1, 1, 1])
    for found in (scored, plain, read(YOLO.replace(".", ",").replace(" ", "\t"))):
        assert (found.boxes[2].tolist(), found.classes.tolist()) == ([0.75, 0.25, 0.125, 0.25], [1, 1, 0])
        assert (found.box_format, found.normalized) == ("cxcywh", True)
    assert read("").boxes.shape == (0, 4)


def test_coco_results_need_an_image_to_be_chosen():
    text = json.dumps(RESULTS)
    with pytest.raises(opscope.OpscopeError, match=r"2 images.*image_id=.*'42', '7'"):
        read(text)
    with pytest.raises(opscope.OpscopeError, match="no image 8"):
        read(text, image_id=8)
    for image in (42, "000000000042.jpg"):
        found = read(text, image_id=image)
        assert (found.boxes.tolist(), found.scores.tolist(), found.box_format) == (SIZED, SCORES, "xywh")


def test_coco_annotations_bring_file_names_and_class_names():
    found = read(json.dumps(ANNOTATIONS), image_id="street.jpg")
    assert (found.boxes.tolist(), found.classes.tolist(), found.class_names) == ([[1, 2, 3, 4]], [3], {3: "car"})
    assert len(read(json.dumps(ANNOTATIONS), image_id=1).boxes) == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x0;y0;x1;y1\n1,234;2;3;4\n", "line 2, column 'x0'.*ambiguous"),
        ("x0,y0,x1,y1\n1,2,n/a,4\n", "line 2, column 'x1'.*expected a number"),
        ("a,b,c,d\n1,2,3,4\n", "not clear which are the box"),
        ('rect,p\n"[1, 2, 3, 4]",0.5\n', "not clear which are the box"),
        ("x0,y0,x1,y1\n7,1,2,3,4\n", "line 2 has more cells than the header names"),
        ("x0,y0,x1,y1\n1,2,3,4\n7,1,2,3,4\n", "line 3 has more cells than the header names"),
        ("0,0,1,1,0.5\n", "fit both"),
        ("3 100 120 30 40\n", "fit neither"),
        ("0 0.1 0.1 0.2 0.1 0.2 0.3\n", "polygon"),
        (YOLO + "0 0.5 0.5 0.1 0.1\n", "line 4 has 5 values, but line 1 has 6"),
        ("x0,y0,x1,y1,class\n1,2,3,4,0.5\n", "a class is a whole number"),
        ('[{"bbox": [1, 2, 3]}]', "box 0.*bbox"),
        ('[{"bbox": [1, 2, 3, 4], "category_id": NaN}]', "whole number"),
        ('[{"bbox": [1, 2,', "line 1.*no JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("cat\ndog\n", "has no boxes"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_could_mean_two_things_or_none_is_refused_with_the_cause(text, cause):
    with pytest.raises(opscope.OpscopeError, match=cause):
        read(text)


@pytest.mark.parametrize(
    "data",
    [
        "café\r\n\r\nno\r\n".encode("utf-16"),
        "id;name\n0;café\n1;no\n".encode("cp1252"),
        "1: no\n0: café\n".encode("utf-8-sig"),
        "path: ../data\nnames:\n  0: café\n  1: no\n".encode(),
        "nc: 2\nnames: [café, no]\n".encode(),
        b'{"id2label": {"0": "caf\\u00e9", "1": "no"}}',
        "item {\n  name: '/m/1'\n  id: 0\n  display_name: \"café\"\n}\nitem { id: 1 name: 'no' }\n".encode(),
    ],
    ids=["lines", "table", "numbered", "yaml", "yaml list", "json", "label map"],
)
def test_labels_files_give_the_same_names(tmp_path, data):
    (path := tmp_path / "labels").write_bytes(data)
    assert read(YOLO, class_names=path).class_names == {0: "café", 1: "no"}


def test_the_lab_takes_paths_and_puts_yolo_boxes_on_the_picture(tmp_path):
    (tmp_path / "a.txt").write_text(YOLO)
    (tmp_path / "a.png").write_bytes(png((160, 80)))
    (tmp_path / "names.txt").write_text("cat\ndog\n")
    lab = opscope.NmsLab(tmp_path / "a.txt", image=tmp_path / "a.png", class_names=tmp_path / "names.txt")
    assert (lab.kept.tolist(), lab.picture_boxes[2].tolist()) == ([0, 2], [110, 10, 130, 30])
    assert lab._case.class_name(1) == "dog"
    assert opscope.NmsLab(read(YOLO), iou_threshold=0.99).kept.tolist() == [0, 1, 2]


def test_uploads_are_told_apart_and_the_picture_chooses_the_image():
    lab = opscope.NmsLab(iou_threshold=0.6)

    def upload(title, data):
        lab._upload("boxes", title, 0, len(data), [data])

    upload("results.json", json.dumps(RESULTS[::-1]).encode())
    assert lab.boxes.tolist() == [[1, 2, 3, 4]]
    upload("000042.png", png((160, 80)))
    assert (lab.picture_boxes.tolist(), lab.settings["iou_threshold"]) == (CORNERS[::-1], 0.6)
    lab._delete(0)
    upload("labels.txt", b"1 person\n18 dog\n")
    with pytest.raises(opscope.OpscopeError, match=r"'bad\.csv', line 2"):
        upload("bad.csv", b"x0,y0,x1,y1\n1,2,3,?\n")
    assert (len(lab.boxes), lab._case.class_name(18)) == (2, "dog")
    lab._choose_image("7")
    assert "These are the boxes of '7', on '000042.png'." in repr(lab)
