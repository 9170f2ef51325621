import gc
import json
import struct

import numpy as np
import pytest

import opscope
from opscope.state.document import Selection
from opscope.views.hex.pages import ENDS, PAGE_BYTES, STARTS
from opscope_engine.formats.byte_map.byte_map import KINDS
from tests.corpus import shared_path
from tests.flatc import compiled, from_json
from tests.formats.test_mutations import mutations
from tests.views.bytes.nets import NAME, WEIGHTS, awkward, branching, calling, offset_of

FORMATS = ["opsn", "onnx"]


def explorer_of(net, format):
    data = opscope.serialize(net, format)
    return opscope.ByteExplorer(data), data


@pytest.mark.parametrize("format", FORMATS)
def test_a_byte_of_a_weight_names_its_element_and_selects_the_tensor(format):
    explorer, data = explorer_of(branching(), format)
    explorer.go_to(offset_of(data, 3.0) + 2)
    assert repr(explorer).endswith("[0] = 3.0")
    assert explorer._document.selection == Selection("tensor", "k", (("choose", "else_branch"),))


def test_awkward_numbers_are_shown_exactly():
    explorer, data = explorer_of(awkward(), "opsn")
    shown = []
    for index in range(4):
        explorer.go_to(data.index(WEIGHTS.tobytes()) + 4 * index)
        shown.append(repr(explorer).splitlines()[-1].strip())
    assert shown == ["[0, 0] = NaN", "[0, 1] = -0.0", "[1, 0] = 1.5", "[1, 1] = 2.6e-07"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("model", ["mnist", "silero_vad_if"])
def test_every_node_leads_to_its_bytes_and_back(model, format):
    explorer, _ = explorer_of(opscope.load(shared_path(f"corpus/onnx/{model}/model.onnx")), format)
    graphs = explorer._graph._viewpoint.root.everywhere()
    for node in [Selection("node", name, path) for path, graph in graphs for name in graph.families]:
        explorer._show_selection(node)
        assert explorer._links.selection_of(explorer._found.owner_at(explorer._cursor["offset"])) == node


@pytest.mark.parametrize("format", FORMATS)
def test_a_functions_body_is_linked_to_the_caller_on_show(format):
    explorer, data = explorer_of(calling(), format)
    inner = explorer._document.selection = Selection("node", "inner", (("second", "body"),))
    assert explorer._cursor["path"].count("functions[0]") == 1
    explorer.go_to(data.index(b"Relu"))
    assert explorer._document.selection == inner


def test_a_tensor_without_bytes_leads_to_its_producer():
    explorer = opscope.ByteExplorer(awkward())
    explorer._document.selection = Selection("tensor", awkward().nodes[0].outputs[0])
    assert explorer._cursor["owner"] == {"kind": "node", "name": NAME}


def test_following_an_offset_can_be_retraced_both_ways():
    explorer, data = explorer_of(awkward(), "opsn")
    [root] = struct.unpack_from("<I", data)
    explorer._follow(2)
    assert explorer._cursor["offset"] == root
    explorer._retrace(forward=False)
    assert (explorer._cursor["offset"], explorer._cursor["behind"]) == (2, False)
    explorer._retrace(forward=True)
    assert explorer._cursor["offset"] == root


def test_pages_hold_the_file_and_its_regions():
    net = awkward()
    net.constant("long", np.arange(3000, dtype=np.float32))
    explorer, data = explorer_of(net, "opsn")
    pages = [explorer._page(index, explorer._version).buffers for index in range(-(-len(data) // PAGE_BYTES))]
    assert b"".join(page[0] for page in pages) == data
    styles, regions = b"".join(page[1] for page in pages), opscope.annotate(data)
    assert [KINDS[style & 0x0F] for style in styles] == [r.kind for r in regions for _ in range(r.size)]
    assert [at for at, style in enumerate(styles) if style & STARTS] == [r.offset for r in regions]
    assert [at + 1 for at, style in enumerate(styles) if style & ENDS] == [r.offset + r.size for r in regions]


def test_the_tree_shows_one_page_of_a_long_weight():
    values = np.arange(100_000, dtype=np.float32)
    explorer = opscope.ByteExplorer(opscope.Scope({"long": values}))
    explorer.go_to(offset_of(bytes(explorer._found.data), 54_321))
    assert len(explorer._lines) < 40
    assert ("[54321]", "54321.0") in [(line["label"], line.get("text")) for line in explorer._lines]


@pytest.mark.parametrize("by_op", [False, True])
def test_the_size_map_adds_up_to_the_file(by_op):
    net = awkward()
    net.add("MatMul", "x", net.constant("large", np.ones((2, 5000), np.float32)))
    for index in range(150):
        net.constant(f"small{index}", np.float32([index]))
    explorer, data = explorer_of(net, "opsn")
    tiles = explorer._sizes(by_op)
    assert sum(tile["bytes"] for tile in tiles) == len(data)
    assert (tiles[0]["label"], tiles[0]["bytes"] // 1000) == ("MatMul" if by_op else "large", 40)
    explorer._pick_size(by_op, 0)
    assert explorer._document.selection == Selection("tensor", "large")


def test_a_damaged_file_opens_where_it_breaks():
    data = bytearray(opscope.serialize(awkward()))
    length = data.index(b"Neg\0") - 4
    data[length + 2] = 0x7F
    explorer = opscope.ByteExplorer(data)
    assert (explorer._cursor["offset"], explorer._cursor["kind"]) == (length, "damaged")
    assert f"damaged at byte {length:,} (graph.nodes[1].op)" in repr(explorer)
    explorer.select("w")
    assert "[NaN, -0.0, 1.5, 2.6e-07]" in repr(explorer)


@pytest.mark.parametrize("format", FORMATS)
def test_any_damaged_file_can_be_explored(format):
    for data in [b"", b"junk", *mutations(opscope.serialize(branching(), format), 30)]:
        explorer = opscope.ByteExplorer(data)
        for offset in range(0, len(data), 131):
            explorer.go_to(offset)
            for line in explorer._lines[-3:]:
                explorer._pick_field(line["keys"])
            json.dumps([explorer._cursor, explorer._lines], ensure_ascii=False).encode()
        json.dumps([explorer._file, explorer._sizes(False), explorer._sizes(True)], ensure_ascii=False).encode()
        assert explorer._repr_mimebundle_()[0]["image/png"]
        explorer.close()


def test_a_file_of_no_known_format_is_not_called_onnx():
    assert repr(opscope.ByteExplorer(b"\x89PNG\r\n\x1a\n")).startswith("ByteExplorer of unknown format: 8 bytes")


def test_a_users_schema_names_the_fields(tmp_path):
    source = tmp_path / "pet.fbs"
    source.write_text("table Pet { age: short; name: string; } root_type Pet;")
    data = from_json(source, {"age": 7, "name": "Rex"}, tmp_path)
    explorer = opscope.ByteExplorer(data, schema=compiled(source, tmp_path))
    assert [(line["label"], line["text"]) for line in explorer._lines] == [("age", "7"), ("name", "'Rex'")]


def test_it_follows_the_edits_of_a_net_until_it_is_closed():
    net = awkward()
    explorer = opscope.ByteExplorer(net)
    net.rename("neg", "flip")
    explorer.select("flip")
    assert bytes(explorer._found.data) == opscope.serialize(net)
    assert explorer._graph.net.nodes[1].name == "flip"
    explorer.close()
    net.rename("flip", "neg")
    assert not explorer._stale


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: opscope.ByteExplorer(3), "not a int"),
        (lambda: opscope.ByteExplorer("absent.opsn"), "no file"),
        (lambda: opscope.ByteExplorer(awkward(), schema=b""), "format of its own"),
        (lambda: opscope.ByteExplorer(awkward()).go_to(10**9), "no byte 1,000,000,000"),
        (lambda: opscope.ByteExplorer(awkward()).go_to("4"), "whole number"),
        (lambda: opscope.ByteExplorer(awkward()).select("absent"), "no node or tensor"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(opscope.OpscopeError, match=cause):
        call()
    gc.collect()
