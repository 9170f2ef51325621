import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from IPython.core.events import EventManager
from PIL import Image

import opscope
from opscope.views import reruns
from opscope.views.editor import recovery, storage
from opscope.views.graph.fonts import legible
from tests.views.editor.hand import Refused


def unfinished(hand):
    for op in ("Input", "Conv", "Add", "Constant", "Output"):
        hand.add(op, attach=op != "Output")
    hand.send("move", places=[("node", "add")], by=[200, 30], snap=False)
    return hand


def drafts():
    return sorted(recovery.drafts_folder().glob("*.opsn"))


def test_an_unfinished_net_opens_as_it_was_saved(hand_on):
    hand = unfinished(hand_on())
    assert hand.send("save", path="net.opsn", sure=False) == {"done": "Saved net.opsn"}
    by_command, by_path = hand_on(), hand_on("net.opsn")
    by_command.send("open_file", path="net.opsn", sure=False)
    for again in (by_command, by_path):
        assert (opscope.diff(again.net, hand.net), again.corners) == ([], hand.corners)
        assert again.status["lacks"] == hand.status["lacks"] != []


@pytest.mark.parametrize(("command", "path"), [("save", "net.opsn"), ("export", "net.svg")])
def test_overwriting_asks_first(hand_on, command, path):
    hand = unfinished(hand_on())
    Path(path).write_text("precious")
    assert hand.send(command, path=path, sure=False) == {"question": f"{path} exists. Overwrite it?"}
    assert Path(path).read_text() == "precious"
    hand.send(command, path=path, sure=True)
    assert Path(path).read_bytes() != b"precious"


def test_opening_over_unsaved_work_asks_first_and_can_be_undone(hand_on):
    opscope.save(opscope.Net("other"), "other.opsn")
    hand = unfinished(hand_on())
    corners = hand.corners
    assert "question" in hand.send("open_file", path="other.opsn", sure=False)
    assert hand.net.name == "net"
    hand.send("open_file", path="other.opsn", sure=True)
    assert (hand.net.name, hand.status["saved"]) == ("other", True)
    hand.send("undo")
    assert (hand.corners, hand.status["saved"]) == (corners, False)


@pytest.mark.parametrize(
    ("command", "path", "reason"),
    [
        ("save", "net.txt", "no format 'txt'"),
        ("save", "absent/net.opsn", "folder does not exist"),
        ("save", "", "type a path"),
        ("open_file", "absent.onnx", "no file"),
        ("export", "net.gif", "cannot export"),
    ],
)
def test_a_bad_path_is_refused_and_the_work_stays_unsaved(hand_on, command, path, reason):
    hand = unfinished(hand_on())
    with pytest.raises(Refused, match=reason):
        hand.send(command, path=path, sure=True)
    assert not hand.status["saved"]


def test_a_png_holds_the_whole_graph():
    net = opscope.Net()
    x = net.input("x", (1,))
    for _ in range(30):
        x = net.add("Relu", x)
    opscope.GraphView(net).export("net.png")
    picture = Image.open("net.png")
    column = [picture.getpixel((60, y)) for y in range(picture.height)]
    is_in_box = [red - blue > 30 for red, _, blue in column]
    assert sum(now and not before for before, now in pairwise(is_in_box)) == 30


KILLED_KERNEL = """
import os, time, opscope
from opscope.views.editor.recovery import drafts_folder
builders = [opscope.Builder(opscope.Net(name)) for name in ("first", "second")]
for builder in builders:
    builder.net.input("x", (2,))
while len(list(drafts_folder().glob("*.json"))) < 2:
    time.sleep(0.05)
os._exit(1)
"""


def test_the_drafts_of_a_killed_kernel_are_offered_and_not_forced(hand_on):
    subprocess.run([sys.executable, "-c", KILLED_KERNEL], timeout=120, check=False)
    hand = hand_on()
    offers = {offer["text"].split(",")[0]: offer["key"] for offer in hand.status["offers"]}
    assert (offers.keys(), hand.net.inputs) == ({"first", "second"}, {})
    hand.send("recover", key=offers["second"], sure=False)
    assert (hand.net.name, list(hand.net.inputs), hand.status["saved"]) == ("second", ["x"], False)

    hand.send("save", path="net.opsn", sure=False)
    later = hand_on()
    assert [offer["key"] for offer in later.status["offers"]] == [offers["first"]]
    later.send("discard", key=offers["first"])
    hand.builder.close()
    assert drafts() == []


def test_a_draft_is_offered_only_for_its_own_file_or_folder(hand_on, monkeypatch):
    for name in ("a", "b"):
        opscope.save(opscope.Net(name), f"{name}.opsn")
    unfinished(hand_on("a.opsn")).builder.close()
    assert [len(hand_on(*path).status["offers"]) for path in (["a.opsn"], ["b.opsn"], [])] == [1, 0, 1]
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    assert hand_on().status["offers"] == []


def test_only_the_newest_drafts_are_kept_and_a_damaged_note_is_passed_over(hand_on, monkeypatch):
    monkeypatch.setattr(recovery, "MOST_DRAFTS", 2)
    for name in "abc":
        unfinished(hand_on(opscope.Net(name))).builder.close()
    (recovery.drafts_folder() / "broken.json").write_text("{")
    assert [offer["text"][0] for offer in hand_on().status["offers"]] == ["c", "b"]
    assert len(drafts()) == 2


def test_the_canvas_says_when_it_cannot_keep_a_draft(hand_on, monkeypatch):
    Path("plain").write_text("")
    monkeypatch.setenv("OPSCOPE_STATE_DIR", "plain/state")
    hand = unfinished(hand_on())
    hand.canvas._storage.autosave.flush()
    assert "not being kept for recovery" in hand.status["warning"]
    os.remove("plain")
    hand.add("Relu")
    hand.canvas._storage.autosave.flush()
    assert hand.status["warning"] == ""


def working(path):
    net = opscope.Net(Path(path).stem)
    net.output(net.add("Relu", net.input("x", (2,)), name="relu"), "y")
    opscope.save(net, path)
    return path


def test_a_draft_is_offered_beside_its_live_canvas_after_save_as_and_before_edit_is_pressed(hand_on):
    hand = hand_on(working("a.onnx"))
    hand.send("save", path="b.onnx", sure=False)
    hand.net.insert("y", "Abs")
    bench = opscope.Workbench("a.onnx")
    assert bench.graph._marks["leftWork"].startswith("b.onnx, 2 nodes")
    bench.close()
    assert [len(hand_on(source).status["offers"]) for source in ("a.onnx", "b.onnx", hand.net)] == [1, 1, 0]


def test_a_draft_that_the_release_left_is_recovered(hand_on):
    recovery.drafts_folder().mkdir(parents=True)
    working(recovery.drafts_folder() / "old.opsn")
    note = {"name": "old", "nodes": 1, "folder": os.getcwd(), "file": None, "written": 1.0}
    (recovery.drafts_folder() / "old.json").write_text(json.dumps(note | {"process": 1, "process_start": 0.0}))
    hand = hand_on()
    hand.send("recover", key="old", sure=False)
    assert [node.name for node in hand.net.nodes] == ["relu"]


def test_saved_means_that_the_file_holds_the_net(hand_on):
    def is_saved():
        hand.send("put_off")
        return hand.status["saved"]

    net = opscope.load(working("a.onnx"))
    net.insert("y", "Abs")
    hand = hand_on(net)
    assert not is_saved()
    opscope.save(net, "a.onnx")
    assert is_saved()
    net.metadata["author"] = "me"
    assert not is_saved()
    hand.send("save", path="a.onnx", sure=True)
    assert is_saved()
    os.remove("a.onnx")
    assert not is_saved()


def test_save_proposes_the_file_of_the_net_on_show_and_never_the_packages(hand_on):
    hand = hand_on(opscope.examples.detector())
    assert hand.status["file"] == "detector.onnx"
    hand.send("open_file", path=working("other.onnx"), sure=True)
    assert hand.status["file"] == "other.onnx"
    hand.send("undo")
    assert (hand.status["file"], hand.status["saved"]) == ("detector.onnx", True)


def test_a_save_says_what_it_would_break(hand_on):
    hand = hand_on(working("a.onnx"))
    hand.net.connect("relu", 0, None, check=False)
    hand.send("code", whole=True)
    source = hand.status["source"]
    question = hand.send("save", path="a.onnx", sure=False)["question"]
    assert "not ready to run: 'relu': needs a connection" in question
    assert "would edit it twice" in question
    assert "not ready to run" in hand.send("save", path="a.onnx", sure=True)["done"]
    assert hand.status["source"] != source
    assert "connect" not in hand.send("code", whole=False)


def test_a_name_on_hugging_face_reaches_load_as_it_was_typed(hand_on, monkeypatch):
    asked = []
    monkeypatch.setattr(storage, "load", lambda source: asked.append(source) or opscope.Net())
    hand_on().send("open_file", path="hf://owner/repo/model.onnx", sure=True)
    assert asked == ["hf://owner/repo/model.onnx"]


def test_names_beyond_ascii_can_be_told_apart_in_a_png():
    pictures = []
    for name in ("слой", "вход", "层", "積"):
        net = opscope.Net()
        net.input(name, (1,))
        opscope.GraphView(net).export("net.png")
        pictures.append(np.asarray(Image.open("net.png")).tobytes())
    assert len(set(pictures)) == 4
    assert legible("a\U0010fffc", 20)[0] == "a\\U0010fffc"


@pytest.fixture
def end_cell(monkeypatch):
    shell = SimpleNamespace(events=EventManager(None, {"post_run_cell": lambda result: None}))
    monkeypatch.setattr(reruns, "get_ipython", lambda: shell)
    return lambda: shell.events.trigger("post_run_cell", None)


def kept_ops():
    for autosave in list(recovery.Autosave.active.values()):
        autosave.flush()
    return [[node.op for node in opscope.load(draft).nodes] for draft in drafts()]


def test_saved_and_the_draft_follow_what_a_cell_does_to_the_file(end_cell, hand_on):
    hand = hand_on(working("a.onnx"))
    hand.send("save", path="b.onnx", sure=False)
    hand.net.insert("y", "Abs")
    opscope.save(hand.net, "a.onnx")
    end_cell()
    assert (hand.status["saved"], hand.status["file"], kept_ops()) == (True, "a.onnx", [])
    os.remove("a.onnx")
    end_cell()
    assert (hand.status["saved"], kept_ops()) == (False, [["Relu", "Abs"]])


def test_an_edit_in_python_is_kept_though_the_canvas_was_never_opened(end_cell):
    bench = opscope.Workbench(working("a.onnx"))
    assert kept_ops() == []
    bench.net.insert("y", "Abs")
    assert kept_ops() == [["Relu", "Abs"]]
    opscope.save(bench.net, "a.onnx")
    end_cell()
    assert kept_ops() == []
    bench.net.insert("y", "Neg")
    bench.editing = True
    bench.close()
    assert kept_ops() == [["Relu", "Abs", "Neg"]]
    assert bench.net not in recovery.Autosave.active
