"""Seeded commands of every kind, sensible or not, as the browser would send them."""

import copy
import json
import random
from contextlib import suppress
from xml.etree import ElementTree

import pygraphviz
import pytest

import opscope
from opscope.views.editor.placement.arranged_scene import arranged_scene
from opscope_engine.graph import analyse
from tests.graph.random_edits import NAMES, starting_net
from tests.views.editor.hand import Refused, end

OPS = [
    "Input",
    "Output",
    "Constant",
    "Relu",
    "Add",
    "Concat",
    "Split",
    "Conv",
    "Gemm",
    "MatMul",
    "MaxPool",
    "Reshape",
    "Cast",
    "If",
    "LayerNormalization",
]
TEXTS = ["", "1", "2", "0.5", "2, 2", "1, 3, 4, 4", "n, 2", "[[1, 2], [3, 4]]", "Neg", "Mul", *NAMES]
EDITS = {"add", "insert", "connect", "rewire", "set_field", "delete", "paste", "move"}
"""Random commands go on until each of these has taken effect."""


def random_command(hand, rng):
    places, edges = list(hand.boxes) or [("node", "none")], [edge for edge in hand.scene["edges"] if "slot" in edge]
    point, some = [rng.randint(-300, 300), rng.randint(-300, 300)], rng.sample(places, min(len(places), 3))
    place, edge = some[0], rng.choice(edges) if edges else None
    wire = edge and end(places[edge["to"]], edge["slot"])
    match rng.choice(
        [
            "add",
            "add",
            "insert",
            "connect",
            "connect",
            "rewire",
            "field",
            "field",
            "field",
            "rename",
            "delete",
            "paste",
            "move",
            "other",
        ]
    ):
        case "add":
            hand.choose(place)
            hand.add(rng.choice(OPS), attach=rng.random() < 0.7)
        case "insert" if edge:
            hand.send("insert", op=rng.choice(OPS[3:]), domain="", at=point, tensor=edge["tensors"][0], into=wire)
        case "connect":
            hand.connect(place, some[-1], rng.choice([None, 0, 1]), rng.choice([0, 0, 1]))
        case "rewire" if edge:
            hand.send("rewire", old=wire, new=rng.choice([None, end(place, None)]))
        case "field" | "rename" as kind:
            hand.choose(place) if rng.random() < 0.7 else hand.pick(rng.choice([*hand.net.tensors, "none"]))
            fields = [field for field in hand.fields.values() if field["kind"] != "fact"] if hand.canvas._form else []
            for field in fields[:1] if kind == "rename" else rng.sample(fields, min(len(fields), 2)):
                texts = NAMES if kind == "rename" else [value for value, _ in field["options"]] or TEXTS
                hand.type(field["key"], rng.choice(texts))
        case "delete":
            hand.choose(*some[: rng.randint(1, 2)])
            hand.send("delete")
        case "paste":
            hand.choose(*some)
            hand.send("copy")
            hand.send("paste", at=point)
        case "move" if hand.boxes:
            hand.send("move", places=some, by=point, snap=True)
        case _:
            command = rng.choice(["undo", "undo", "redo", "tidy", "mend", "cut", "python"])
            if command == "cut":
                hand.choose(place)
                hand.send("mark_cut", side=rng.choice(["inputs", "outputs"]), tensor=None)
                hand.send("end_cut", keep=True)
            elif command == "python":
                hand.net.add("Neg", rng.choice([*hand.net.tensors, None]), check=False)
            else:
                hand.send(command, **({"node": None} if command == "mend" else {}))


def noting_effects(hand):
    """From now on, the set that this returns gains each command that changes the net or moves a box."""
    effective, send = set(), hand.send

    def send_and_note(command, **args):
        parts, positions = hand.net._parts, dict(hand.net._parts.positions)
        answer = send(command, **args)
        if hand.net._parts is not parts or (command == "move" and parts.positions != positions):
            effective.add(command)
        return answer

    hand.send = send_and_note
    return effective


def drawn_afresh(hand):
    """The boxes and edges, with nothing kept from earlier analyses, drawings and messages."""
    scene = arranged_scene(analyse(hand.net), copy.deepcopy(hand.canvas._editor.arrangement))
    return json.loads(json.dumps(scene.boxes + scene.edges))


def rebuilt(source):
    variables = {}
    exec(source, variables)
    return variables["net"]


@pytest.mark.parametrize("start", ["empty", "built", "loaded"])
@pytest.mark.parametrize("seed", range(5))
def test_undoing_all_gives_the_first_net_and_the_code_gives_the_last(hand_on, start, seed):
    # A copied subgraph has no literal, so with one the code would rebuild the net instead of replaying.
    opscope.save(starting_net().cut(outputs=["mul"]), "start.onnx")
    hand = hand_on({"empty": None, "built": starting_net(), "loaded": "start.onnx"}[start])
    rng, first, first_corners = random.Random(seed), hand.net.copy(), hand.corners
    effective = noting_effects(hand)
    for count in range(1, 301):
        with suppress(Refused):
            random_command(hand, rng)
        hand.canvas._document.catch_up()
        scene = hand.scene
        for shown, fresh in zip(scene["boxes"] + scene["edges"], drawn_afresh(hand), strict=True):
            assert shown == fresh
        if count >= 60 and effective >= EDITS:
            break
    assert EDITS - effective == set(), "these were always refused, or did nothing"
    hand.add("Relu", attach=False)
    last, last_corners, code = hand.net.copy(), hand.corners, hand.send("code", whole=True)
    assert opscope.diff(first, last)
    assert ('start.onnx")' in code) == (start == "loaded")
    assert opscope.diff(rebuilt(code), last) == []
    assert opscope.diff(opscope.load(opscope.serialize(last)), last) == []
    assert repr(hand.builder).startswith("Builder")

    while hand.status["canUndo"]:
        hand.send("undo")
    assert (opscope.diff(hand.net, first), hand.corners) == ([], first_corners)
    while hand.status["canRedo"]:
        hand.send("redo")
    assert (opscope.diff(hand.net, last), hand.corners) == ([], last_corners)


@pytest.mark.parametrize("name", [*NAMES, "<b>x</b>", "&amp; \\N \\", '\\"]; evil [label="', "a\x00b"])
def test_a_hostile_name_stays_text_in_the_dot_the_svg_and_the_code(hand_on, name):
    hand = hand_on()
    hand.add("Input")
    hand.type("Tensor/name", name)
    hand.add("Relu")
    hand.type("Node/name", name)
    assert rebuilt(hand.send("code", whole=True)).nodes[0].name == name
    for suffix in ("dot", "svg", "png"):
        hand.builder.export(f"net.{suffix}")
    shown = name.replace("\0", "\ufffd")

    svg = ElementTree.parse("net.svg")
    assert {element.tag.split("}")[1] for element in svg.iter()} == {
        "svg",
        "rect",
        "marker",
        "path",
        "g",
        "title",
        "text",
    }
    assert [title.text for title in svg.iterfind(".//{*}title")] == [shown] * 3

    dot = pygraphviz.AGraph("net.dot")
    assert (dot.nodes(), len(dot.edges())) == (["0", "1"], 1)
    drawn = ElementTree.fromstring(dot.draw(format="svg", prog="dot"))
    texts = [[text.text for text in group.iterfind(".//{*}text")] for group in drawn.iterfind(".//{*}g[@class='node']")]
    assert texts == [shown.split("\n"), ["Relu", *shown.split("\n")]]
