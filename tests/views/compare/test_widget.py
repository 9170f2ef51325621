"""The workbench's Compare tab, driven by the commands that its front end sends."""

import base64
import io
import json
import runpy
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import opscope
from opscope.state.document import Selection
from opscope.views import notebook_variables
from opscope.views.compare import choices
from opscope_engine.analysis.compare.report.grades import FAULTY, SOUND
from opscope_engine.analysis.compare.runtimes import peers
from opscope_engine.child_process import ChildProcess
from opscope_engine.errors import InvalidError, RunStopped
from tests.analysis.compare.nets import FEEDS, classifier, dumped, one_node, random, scaled


@pytest.fixture
def open_bench():
    benches = []

    def opened(net, feeds=FEEDS):
        benches.append(opscope.Workbench(net, feeds, backend="reference"))
        return benches[-1], benches[-1]._comparison.view

    yield opened
    for bench in benches:
        bench.close()


def faulty():
    return scaled(classifier(), "block/conv", 2)


def row_named(view, name):
    return [row["name"] for row in view._report["rows"]].index(name)


def outcome_of(view, command, row):
    command(row)
    view._job.wait()
    return view._outcome


def test_the_suspect_is_selected_and_coloured_until_the_tab_is_left(open_bench):
    bench, view = open_bench(faulty())
    assert bench.compare(classifier()).suspects == ["block/conv"]
    document = bench._document
    assert document.selection == Selection("node", "block/conv")
    shown = {target.name: (highlight.colour, highlight.tag) for target, highlight in document.highlights.items()}
    assert next(iter(shown.items())) == ("block/conv", (FAULTY.colour, "suspect"))
    assert (shown["stem/relu"], shown["pool"]) == ((SOUND.colour, "ok"), (SOUND.colour, "inherits"))
    assert view._report["rows"][row_named(view, "block/conv")]["own"][0] == "0.0 dB"
    bench._tabs.selected_index = 0
    assert document.highlights is None


def test_the_maps_open_on_the_largest_difference_and_follow_the_selection(open_bench):
    bench, view = open_bench(faulty())
    bench.compare(classifier())
    right = dumped(classifier())["block/conv:0"]
    worst = [int(at) for at in np.unravel_index(np.abs(right).argmax(), right.shape)]
    assert (view._detail["channel"], view._detail["worst"]["index"]) == (worst[1], str(worst))
    probed = view._probe(2, 3, [1, 1])["values"]
    assert list(map(float, probed)) == pytest.approx(right[0, worst[1], 2, 3] * np.array([2, 1, 1]), rel=1e-4)
    view._look(channel=99)
    assert view._detail["channel"] == 5

    bench._document.selection = Selection("tensor", "pool:0")
    assert (view._detail["row"], view._detail["worst"]) == (row_named(view, "pool"), None)
    view._look(inherited=True)
    assert view._detail["worst"]["differs"]


def test_a_node_inside_a_stretch_shows_the_stretch(open_bench):
    bench, view = open_bench(faulty())
    dumps = dumped(classifier())
    bench.compare({name: dumps[name] for name in ("stem/relu:0", "block/tanh:0")})
    bench._document.selection = Selection("node", "block/conv")
    assert (view._detail["row"], view._detail["stretch"]) == (row_named(view, "block/tanh"), 2)
    assert view._report["unpaired"][0]["text"] == "No partner for 7 of our tensors"
    bench._document.selection = Selection("node", "pool")
    assert view._detail == {}


def test_each_output_of_a_node_has_its_own_row(open_bench):
    net, x = opscope.Net(), np.float32([1, 2, 3, 4])
    for part in net.add("Split", net.input("x", (4,)), name="a", outputs=["a", "b"], num_outputs=2):
        net.output(part)
    bench, view = open_bench(net, {"x": x})
    bench.compare({"a": x[:2], "b": np.float32([3, 9])})
    first = row_named(view, "a")
    assert [each["values"][1] for each in view._detail["values"]] == ["3", "9"]
    view._pick(first)
    assert bench._document.selection == Selection("tensor", "a")
    assert [each["values"][1] for each in view._detail["values"]] == ["1", "2"]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (random(2, 6, 5), np.full((2, 6, 5), np.nan, np.float32)),
        (random(2, 6, 5), random(7, 9)),
        (random(40), np.zeros(40, np.float32)),
        (random(0, 4), random(30, 4)),
        (np.array(3, np.float32), np.array(np.inf, np.float32)),
        (np.eye(8, dtype=bool), ~np.eye(8, dtype=bool)),
        (np.array(["a"] * 60, object), np.array(["a"] * 59 + ["<b>"], object)),
    ],
    ids=["NaN", "another shape", "zeros", "empty", "scalar", "bool", "text"],
)
def test_any_two_tensors_can_be_sent_and_drawn(open_bench, ours, theirs):
    bench, view = open_bench(one_node("Identity", ours), {"x": ours})
    assert bench.compare({"y": theirs}).suspects == ["node"]
    json.dumps([view._report, view._detail], allow_nan=False, default=len)
    assert view._detail["maps"] or any(each["differs"] for each in view._detail["values"])
    assert "image/png" in bench._repr_mimebundle_()


def test_their_tensor_mends_the_result_only_past_every_fault(open_bench):
    bench, view = open_bench(scaled(faulty(), "head/dense", -1))
    bench.compare(classifier())
    assert outcome_of(view, view._mend, row_named(view, "block/conv"))["title"] == "Not mended."
    assert outcome_of(view, view._mend, None)["title"] == "Mended."


def test_an_export_reproduces_the_fault_and_overwrites_nothing(open_bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bench, view = open_bench(faulty())
    bench.compare(classifier())
    first, second = (outcome_of(view, view._export, row_named(view, "block/conv"))["code"] for _ in range(2))
    assert first != second
    assert len(list(Path("reproductions").iterdir())) == 6
    with pytest.raises(AssertionError, match="MISMATCH"):
        runpy.run_path(first.removeprefix("pytest "))["test_block_conv_agrees"]()


def test_an_edit_outdates_the_report_until_it_is_compared_again(open_bench):
    bench, view = open_bench(net := classifier())
    net.replace("block/tanh", "Sigmoid")
    assert bench.compare(classifier()).suspects == ["block/tanh"]
    net.replace("block/tanh", "Tanh")
    bench.stepper._debugger.catch_up()
    assert "Outdated" in repr(bench)
    assert bench._document.highlights is None
    view._again()
    assert view._job.wait().ok
    assert "Outdated" not in repr(bench)


def test_the_workbench_prints_and_draws_the_report_while_its_tab_is_open(open_bench):
    bench, _ = open_bench(faulty())
    report = bench.compare(classifier())
    assert repr(bench).endswith(repr(report))
    preview = Image.open(io.BytesIO(base64.b64decode(bench._repr_mimebundle_()["image/png"])))
    assert (np.asarray(preview) == list(bytes.fromhex(FAULTY.colour[1:]))).all(-1).sum() > 1000
    bench._tabs.selected_index = 0
    assert "MISMATCH" not in repr(bench)


def test_a_failure_is_shown_and_leaves_the_last_report(open_bench, tmp_path):
    bench, view = open_bench(faulty())
    report = bench.compare(classifier())
    with pytest.raises(InvalidError, match="no file or folder"):
        bench.compare(tmp_path / "absent.onnx")
    assert "absent.onnx" in view._failure
    assert (view._working, repr(view)) == (None, repr(report))


def test_the_choices_are_what_can_be_compared_with(monkeypatch):
    net = classifier()
    variables = {"net": net, "other": faulty(), "feeds": FEEDS, "dumps": dumped(net), "sizes": {"a": 1}, "_3": faulty()}
    monkeypatch.setattr(notebook_variables, "_variables", lambda: variables)
    monkeypatch.setitem(sys.modules, "MNN", None)
    offered = choices.choices(net, "cpu")
    assert [offer["name"] for offer in offered["variables"]] == ["dumps", "other"]
    assert [offer["name"] for offer in offered["backends"]] == ["reference", "cuda"]
    assert 'pip install "MNN"' in next(o["obstacle"] for o in offered["runtimes"] if o["name"] == "mnn")


def test_a_typed_path_is_completed_and_never_taken_for_a_backend(open_bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cpu").mkdir()
    np.save("cpu/block_conv_0.npy", dumped(classifier())["block/conv:0"])
    _, view = open_bench(faulty())
    assert (view._paths("C"), view._paths("cpu/b"), view._paths("absent/")) == (["cpu/"], ["cpu/block_conv_0.npy"], [])
    view._start("path", "cpu")
    assert "block/conv" in view._job.wait().suspects


@pytest.mark.parametrize("end", ["cancel", "close"])
def test_cancelling_or_closing_ends_a_runtime_that_hangs(open_bench, tmp_path, monkeypatch, end):
    pytest.importorskip("onnxruntime")
    (tmp_path / "hang.py").write_text("import signal\nsignal.pause()\n")
    monkeypatch.setattr(peers, "_SCRIPT", tmp_path / "hang.py")
    started, running = [], threading.Event()

    def start(child, *arguments, original=ChildProcess.start, **options):
        original(child, *arguments, **options)
        started.append((child._processes[0], threading.current_thread()))
        running.set()

    monkeypatch.setattr(ChildProcess, "start", start)
    bench, view = open_bench(classifier())
    view._start("engine", "onnxruntime")
    job = view._job
    assert running.wait(120)
    view._cancel() if end == "cancel" else bench.close()
    with pytest.raises(RunStopped):
        job.wait()
    [(process, thread)] = started
    thread.join()
    assert process.returncode is not None
    assert (view._report, view._working, view._failure) == (None, None, "")
