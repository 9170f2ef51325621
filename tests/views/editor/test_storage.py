import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from PIL import Image

import opscope
from opscope.views.editor import recovery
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

    later = hand_on()
    assert [offer["key"] for offer in later.status["offers"]] == [offers["first"]]
    later.send("discard", key=offers["first"])
    hand.send("save", path="net.opsn", sure=False)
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
