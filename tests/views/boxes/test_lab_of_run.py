"""The workbench's Boxes tab."""

import time

import numpy as np
import pytest

import opscope
from opscope import examples
from tests.analysis.nms.plain import plain_nms, scene
from tests.corpus import load_case


@pytest.fixture
def bench_of():
    benches = []

    def make(net, feeds=None):
        benches.append(opscope.Workbench(net, feeds))
        return benches[-1]

    yield make
    for bench in benches:
        bench.close()


def choose(bench, name, value):
    bench.boxes._choose(name, value)
    return bench.boxes


def passing_through(**tensors):
    net = opscope.Net()
    for name, array in tensors.items():
        net.output(net.add("Identity", net.input(f"{name}_in", array.shape)), name)
    return net, {f"{name}_in": array for name, array in tensors.items()}


def test_the_lab_that_is_asked_for_during_a_move_has_that_moves_boxes(bench_of, monkeypatch):
    bench = bench_of(examples.detector(), examples.feeds(2))
    lab, look = bench.boxes, bench.boxes._look
    monkeypatch.setattr(lab, "_look", lambda: time.sleep(0.1) or look())
    lab._fetch()
    assert len(bench.boxes.kept) == len(examples.truth(2)["boxes"])


def test_tab_waits_for_the_run_and_then_keeps_what_the_node_keeps(bench_of):
    bench = bench_of(examples.detector(), examples.feeds(2))
    assert repr(bench.boxes) == "NmsLab: The run has not reached the boxes"
    bench.boxes._fetch()
    bench.stepper.step()
    lab = bench.boxes
    right = opscope.Session(bench.net).run(examples.feeds(2))
    np.testing.assert_array_equal(lab.picture_boxes[lab.kept], right["boxes"])
    assert [lab.settings[name] for name in ("iou_threshold", "score_threshold", "max_output")] == [0.4, 0.4, 20]
    np.testing.assert_array_equal(lab._backdrop, examples.picture(2))

    lab.update(iou_threshold=0.9)
    bench.stepper.run()
    assert bench.boxes.settings["iou_threshold"] == 0.9
    bench.stepper.restart()
    assert not len(bench.boxes.boxes)


@pytest.mark.parametrize(("case", "passing"), [("case.npz", 18), ("case_crowd.npz", 94)])
def test_tab_keeps_what_onnxruntime_kept_of_each_class(bench_of, case, passing):
    model, feeds, right = load_case("corpus/onnx/yolox_nano_nms", case)
    bench = bench_of(model, feeds)
    bench.stepper.run()
    lab = bench.boxes
    best_first = np.argsort(-right["scores"])
    np.testing.assert_allclose(lab.boxes[lab.kept], right["boxes"][best_first], atol=0.05)
    assert lab.classes[lab.kept].tolist() == right["classes"].ravel()[best_first].tolist()
    assert (lab.explanation.fates != "under_threshold").sum() == passing
    assert not lab.warnings


def test_tab_finds_nmskeep_and_shows_each_batch_item(bench_of):
    boxes = np.stack([scene("flipped", 200, seed)[0] for seed in range(2)])
    net = opscope.Net()
    net.output(net.add("NMSKeep", net.input("boxes", boxes.shape), iou_threshold=0.3, max_output=150)[0])
    bench = bench_of(net, {"boxes": boxes})
    indices, sizes = opscope.nms_keep(boxes, 0.3, 150, "reference")
    for item in range(2):
        assert choose(bench, "item", str(item)).kept.tolist() == indices[item, : sizes[item]].tolist()


def test_without_a_node_it_offers_box_and_score_tensors_and_skips_the_background(bench_of):
    boxes, scores = scene("clustered", 90)
    scores = scores**4 + np.linspace(0, 1e-4, 90, dtype=np.float32)
    bench = bench_of(*passing_through(where=boxes[None], conf=np.stack([1 - scores, scores], 1)[None]))
    bench.stepper.run()
    assert bench.boxes.kept.tolist() == [box for box in plain_nms(boxes, scores, 0.5)[0] if scores[box] > 0.3]
    assert set(choose(bench, "columns", "all").classes) == {0, 1}
    assert "too few" in choose(bench, "columns", "objectness")._source["lacking"]["text"]


def test_it_splits_an_output_that_has_box_and_classes_in_each_column(bench_of):
    rows = np.zeros((40, 7), np.float32)
    rows[:3] = [[50, 50, 20, 20, 0, 0.9, 0], [51, 50, 20, 20, 0, 0.8, 0], [51, 50, 20, 20, 0, 0, 0.7]]
    bench = bench_of(*passing_through(output=rows.T[None].copy()))
    bench.stepper.run()
    lab = bench.boxes
    assert lab.scores[lab.kept].tolist() == pytest.approx([0.9, 0.7])
    assert lab.classes[lab.kept].tolist() == [1, 2]


def test_model_without_boxes_says_so(bench_of):
    bench = bench_of(*passing_through(y=np.zeros(3, np.float32)))
    assert repr(bench.boxes) == "NmsLab: This model has no boxes"
