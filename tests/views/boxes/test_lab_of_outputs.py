"""The Boxes tab decodes a detector's raw outputs."""

import numpy as np
import pytest

import opscope
from opscope import examples
from tests.analysis.nms.heads import encoders as e
from tests.corpus import load_case, shared_path


@pytest.fixture
def finished():
    benches = []

    def run(net, feeds=None, backend="reference"):
        benches.append(bench := opscope.Workbench(net, feeds, backend=backend))
        bench.stepper.run()
        return bench

    yield run
    for bench in benches:
        bench.close()


def giving(feeds, outputs):
    """A net that takes the picture, and gives these outputs whatever it shows."""
    net = opscope.Net()
    for name, array in feeds.items():
        net.input(name, array.shape, array.dtype)
    for name, array in outputs.items():
        net.output(net.add("Identity", array), name)
    return net, feeds


def encoded(*arrays):
    picture = {"picture": np.zeros((1, 3, e.HEIGHT, e.WIDTH), np.float32)}
    return giving(picture, {f"out{at}": array for at, array in enumerate(arrays)})


@pytest.mark.parametrize(
    ("model", "count", "label"),
    [("onnx/yunet", 29, None), ("onnx/fastestdet", 1, 15), ("tflite/face_detection_fp16", 1, None)],
)
def test_tab_shows_what_the_photo_does_and_its_python_keeps_the_same(finished, model, count, label):
    net, feeds = giving(*load_case(f"corpus/{model}")[1:])
    lab = finished(net, feeds).boxes
    assert (len(lab.kept), label and lab.classes[lab.kept[0]], lab.warnings) == (count, label, [])
    lab.update(iou_threshold=0.8, max_output=50)
    scope = {"opscope": opscope, "net": net, "feeds": feeds}
    exec(lab._code, scope)
    assert scope["kept"].tolist() == lab.kept.tolist()


def test_class_ids_are_not_offered_as_scores(finished):
    _, feeds, outputs = load_case("corpus/tflite/ssd_traffic_uint8")
    bench = finished(*giving(feeds, outputs))
    for source in ("outputs", "tensors"):
        bench.boxes._choose("from", source)
        np.testing.assert_array_equal(bench.boxes.scores, outputs["TFLite_Detection_PostProcess:2"][0])


def test_where_nothing_fits_it_asks_and_draws_nothing_until_it_is_told(finished):
    bench = finished(*encoded(*e.ssd(e.anchors_of((16, 64), ((20, 30), (120,))))))
    assert (repr(bench.boxes), len(bench.boxes.boxes)) == ("NmsLab: How does this model encode its boxes?", 0)
    bench.boxes._choose("head", "ssd")
    assert "660 rows" in bench.boxes._source["lacking"]["text"]
    bench.boxes._set_head("strides", "16 64")
    with pytest.raises(opscope.OpscopeError, match="cannot read"):
        bench.boxes._set_head("anchors", "(20, 30")
    bench.boxes._set_head("anchors", "(20, 30), (120,)")
    np.testing.assert_allclose(bench.boxes.boxes[bench.boxes.kept], e.BOXES, atol=0.01)


def test_own_function_decodes_and_its_error_is_shown(finished):
    def doubled(outputs):
        return outputs["out0"] * 2, e.SCORES

    bench = finished(*encoded(e.BOXES / 2))
    bench.boxes.decode(doubled)
    np.testing.assert_array_equal(bench.boxes.boxes, e.BOXES)
    assert "decode_boxes(net, feeds, outputs, doubled)" in bench.boxes._code
    bench.boxes.decode(lambda outputs: outputs["absent"])
    assert "KeyError: 'absent'" in bench.boxes._source["lacking"]["text"]


def test_labels_come_from_the_metadata_until_a_file_is_given(finished):
    net, feeds = encoded(e.yolo_rows(True))
    net.metadata["names"] = "{0: 'ant', 1: 'bee', 2: 'cow'}"
    bench = finished(net, feeds)
    assert bench.boxes._case.class_name(2) == "cow"
    bench.boxes._upload("boxes", "labels.txt", 0, 6, [b"a\nb\nc\n"])
    assert bench.boxes._case.class_name(2) == bench.class_names[2] == "c"


def test_thresholds_outlast_a_restart_and_another_photo(finished):
    bench = finished(examples.detector(), examples.feeds(2), "cpu")
    bench.boxes.update(iou_threshold=0.9, score_threshold=0.1)
    bench.boxes.compare(max_output=3)
    bench.stepper.restart()
    assert not len(bench.boxes.boxes)
    bench.stepper._debugger.start_anew(given=examples.feeds(3)).result()
    bench.stepper.run()
    assert [bench.boxes.settings[name] for name in ("iou_threshold", "score_threshold", "max_output")] == [0.9, 0.1, 20]
    assert len(bench.boxes.compared.kept) == 3


def test_with_no_box_it_tells_the_best_score_and_finds_the_preprocessing(finished):
    bench = finished(load_case("corpus/onnx/yolox_nano_nms")[0], shared_path("corpus/photos/coffee.jpg"), "cpu")
    assert "No box passes the score threshold, 0.3. The best score is" in repr(bench.boxes)
    bench.boxes._try_preprocessings()
    assert {result["title"][:6] for result in bench.boxes._trial["results"] if result["passes"]} == {"0..255"}
    bench.boxes._use_preprocessing(0)
    bench.stepper.run()
    assert 41 in bench.boxes.classes[bench.boxes.kept]  # COCO's cup
