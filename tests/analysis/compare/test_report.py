"""What a report says, saves and does."""

import csv
import io
import json
import pickle
import runpy
import threading

import numpy as np
import pytest

import opscope
from opscope.cli import main
from opscope_engine.analysis.compare import Comparer, Options
from tests.analysis.compare.nets import FEEDS, classifier, compare, dumped, one_node, scaled, shifted


def test_the_figures_are_those_of_their_definitions():
    x, theirs = np.float32([3, 4, 0, 0]), np.float32([3, 5, 0, 0])
    own = compare(one_node("Identity", x), {"x": x}, {"y": theirs}).finding("node").own
    assert (own.max_abs, own.max_rel, own.steps, own.nans) == (1, 0.2, None, (0, 0))
    assert own.sqnr == pytest.approx(10 * np.log10(34))
    assert own.cosine == pytest.approx(29 / 5 / 34**0.5)


def test_a_change_of_the_top_class_is_told():
    x = np.float32([[0.1, 0.6, 0.3]])
    for theirs, changed in (([[0.1, 0.5, 0.4]], False), ([[0.1, 0.4, 0.5]], True)):
        [result] = compare(one_node("Identity", x), {"x": x}, {"y": np.float32(theirs)}).results
        assert (result.kind, result.changed) == ("classes", changed)


def test_detections_are_matched_as_sets():
    found = np.float32([[10, 10, 50, 50, 0.9, 1], [100, 100, 150, 180, 0.8, 2], [0, 0, 9, 9, 0.1, 0]])
    moved, relabelled = found + np.float32([40, 0, 40, 0, 0, 0]), found + np.float32([0, 0, 0, 0, 0, 1])
    nudged = found[[1, 0]] + np.float32([1, 0, 1, 0, 0.02, 0])
    for theirs, changed in ((nudged, False), (found[:1], True), (moved, True), (relabelled, True)):
        [result] = compare(one_node("Identity", found), {"x": found}, {"y": theirs}).results
        assert (result.kind, result.changed) == ("detections", changed)


def test_putting_the_other_tensors_in_mends_the_result_only_when_all_faults_are_covered():
    report = compare(scaled(shifted(classifier(), "stem/conv"), "block/conv", 2), FEEDS, classifier())
    assert report.mend("stem/conv").still_wrong == ("head/softmax:0",)
    for mending in (report.mend("stem/conv", "block/conv"), report.mend(), report.mend("pool")):
        assert mending.mended
        np.testing.assert_array_equal(mending.outputs["head/softmax:0"], dumped(classifier())["head/softmax:0"])


def test_both_tensors_of_a_node_can_be_fetched():
    faulty = shifted(classifier(), "stem/conv")
    tensors = compare(faulty, FEEDS, classifier()).tensors("pool")
    np.testing.assert_array_equal(tensors["ours"], dumped(faulty)["pool:0"])
    np.testing.assert_array_equal(tensors["theirs"], dumped(classifier())["pool:0"])
    np.testing.assert_array_equal(tensors["own"], tensors["theirs"])


def run_exported(path):
    [test] = [value for name, value in runpy.run_path(str(path)).items() if name.startswith("test_")]
    test()


def test_an_exported_node_fails_its_test_until_it_is_mended(tmp_path):
    report = compare(shifted(classifier(), "block/conv"), FEEDS, classifier())
    path = report.export("block/conv", tmp_path / "case")
    assert path.name == "test_block_conv.py"
    with pytest.raises(AssertionError, match="block/conv"):
        run_exported(path)
    alone = opscope.load(path.with_name("block_conv.onnx"))
    assert [node.name for node in alone.nodes] == ["block/conv"]
    alone.set_attrs("block/conv", pads=[1] * 4)
    opscope.save(alone, path.with_name("block_conv.onnx"))
    run_exported(path)
    assert report.export("block/conv", tmp_path / "case").name == "test_block_conv_1.py"


HOSTILE = '=1+1"""<img src=x>\n{stem}'


def hostile_report():
    net = scaled(classifier(), "stem/conv", 2)
    net.rename("stem/conv", HOSTILE)
    return compare(net, FEEDS, classifier())


def test_names_stay_text_in_html_csv_and_exported_code(tmp_path):
    report = hostile_report()
    assert "<img" not in report._repr_html_()
    assert "&lt;img" in report._repr_html_()
    rows = list(csv.DictReader(io.StringIO(report.to_csv())))
    assert [row["node"] for row in rows if row["verdict"] == "suspect"] == ["'" + HOSTILE]
    with pytest.raises(AssertionError, match="MISMATCH"):
        run_exported(report.export(HOSTILE, tmp_path))


def test_json_is_strict_and_a_pickled_report_keeps_its_findings():
    report = hostile_report()
    saved = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert (saved["ok"], saved["suspects"], saved["findings"][0]["own"]["sqnr"]) == (False, [HOSTILE], "inf")
    assert pickle.loads(pickle.dumps(report)) == report


def test_the_text_shows_no_rounding_noise():
    dumps = dumped(classifier())
    noisy = {name: array * np.float32(1 + 2e-7) for name, array in dumps.items()}
    assert repr(compare(classifier(), FEEDS, noisy)) == repr(compare(classifier(), FEEDS, dumps))


def test_a_prepared_comparison_takes_many_feeds_tells_its_progress_and_can_be_stopped():
    stages, cancel = [], threading.Event()
    other = {"image": FEEDS["image"] * 2}
    with Comparer(classifier(), scaled(classifier(), "block/conv", 2), Options("reference")) as comparer:
        assert comparer.compare(FEEDS, progress=lambda stage, *_: stages.append(stage)).suspects == ["block/conv"]
        assert comparer.compare(other, against=dumped(classifier(), other)).ok
        with pytest.raises(opscope.RunStopped):
            comparer.compare(FEEDS, cancel=cancel, progress=lambda *_: cancel.set())
    assert list(dict.fromkeys(stages)) == ["the other side", "our run", "own errors", "verdicts"]


@pytest.mark.parametrize(
    ("against", "options", "message"),
    [
        ("onnxruntim", {}, "no file or folder 'onnxruntim'.*'onnxruntime'"),
        (3, {}, "cannot compare with a int"),
        ({"pool:0": object()}, {}, "cannot compare with 'pool:0'"),
        ("reference", {"tolerance": float("nan")}, "tolerance must be"),
        ("reference", {"precision": "half"}, "precision must be one of"),
        ("reference", {"pairs": ["a"]}, "pairs must map"),
        (one_node("Relu", np.zeros(3, np.float32)), {}, "the other net cannot take these feeds"),
    ],
)
def test_bad_arguments_are_refused(against, options, message):
    with pytest.raises(opscope.OpscopeError, match=message):
        compare(classifier(), FEEDS, against, **options)


def test_the_command_exits_with_the_verdict_and_saves_the_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    opscope.save(classifier(), "good.onnx")
    opscope.save(shifted(classifier(), "block/conv"), "bad.opsn")
    command = ["compare", "--backend", "reference", "good.onnx"]
    assert main([*command, "good.onnx"]) == 0
    assert main([*command, "bad.opsn", "--output", "report.json", "--output", "report.csv"]) == 1
    assert "MISMATCH: 1 suspect, 'block/conv'" in capsys.readouterr().out
    assert json.loads((tmp_path / "report.json").read_text())["suspects"] == ["block/conv"]
    assert (tmp_path / "report.csv").read_text().count('"suspect"') == 1
    assert main([*command, "good.onnx", "--pair", "stem/conv:0=block/conv:0"]) == 1
    assert main([*command, "absent.onnx"]) == main([*command, "good.onnx", "--output", "good.onnx"]) == 2
