import struct

import numpy as np
import onnx
import pytest

import opscope
from opscope_engine.formats.byte_map.byte_map import KINDS, Owner, byte_map, text_of
from opscope_engine.formats.opsn import writer
from tests.corpus import load_case
from tests.formats.nets import net_with_everything, small_net
from tests.formats.tiling import assert_tiles, values_by_path

both_formats = pytest.mark.parametrize("format", ["opsn", "onnx"])


def all_entries(found, keys=()):
    for entry in found.children(keys):
        yield entry
        yield from all_entries(found, entry.keys)


def test_regions_tile_an_opsn_file_and_leave_nothing_unexplained(tmp_path):
    opscope.save(net_with_everything(), tmp_path / "m.opsn")
    data, regions = (tmp_path / "m.opsn").read_bytes(), opscope.annotate(tmp_path / "m.opsn")
    assert_tiles(regions, len(data))
    assert {region.kind for region in regions} == set(KINDS) - {"tag", "unreached", "damaged"}
    root, identifier = regions[:2]
    assert (root.kind, root.target, identifier.value) == ("root", struct.unpack_from("<I", data)[0], "OPSN")
    values = values_by_path(regions)
    assert (values["graph.nodes[1].op"], values["graph.inputs[1].binding_id"]) == ("Soft", -5)
    kinds = {region.offset: region.kind for region in regions}
    assert {kinds[region.target] for region in regions if region.kind == "table"} == {"vtable"}
    assert all(not any(data[r.offset : r.offset + r.size]) for r in regions if r.kind == "padding")


@pytest.mark.parametrize("name", ["mnist", "silero_vad_if", "ultraface_slim_qlinear"])
def test_onnx_regions_agree_with_protobufs_own_parser(name):
    path = load_case(f"corpus/onnx/{name}")[0]
    regions, model = opscope.annotate(path), onnx.load(path)
    assert_tiles(regions, path.stat().st_size)
    assert not {region.kind for region in regions} & {"unreached", "padding", "damaged"}
    values = values_by_path(regions)
    assert [values[f"graph.node[{n}].op_type"] for n in range(len(model.graph.node))] == [
        node.op_type for node in model.graph.node
    ]
    for index, tensor in enumerate(model.graph.initializer):
        stored = next(field.name for field, _ in tensor.ListFields() if field.name.endswith("_data"))
        right = onnx.numpy_helper.to_array(tensor)
        assert values[f"graph.initializer[{index}].{stored}"].ravel().tolist() == right.ravel().tolist()


@both_formats
@pytest.mark.parametrize("name", ["silero_vad_if", "swift_f0"])
def test_owners_are_the_nodes_and_constants_of_the_loaded_net(name, format):
    path = load_case(f"corpus/onnx/{name}")[0]
    net = opscope.load(path)
    sizes = byte_map(path if format == "onnx" else opscope.serialize(net)).sizes
    assert {owner.name for owner in sizes.by_node if not owner.inside} == {node.name for node in net.nodes}
    assert {owner.name for owner in sizes.by_tensor if not owner.inside} >= net.constants.keys()


@both_formats
def test_bytes_lead_to_their_owner_and_back(format):
    data = opscope.serialize(small_net(), format)
    found, at = byte_map(data), data.index(np.arange(-9, 9, dtype="<f4").tobytes())
    assert found.owner_at(at) == Owner("tensor", "w")
    assert found.owner_at(data.index(b"LeakyRelu")) == Owner("node", "leaky", (("choice", "then_branch"),))
    assert found.region_at(at + 71) in found.regions_of(Owner("tensor", "w"))
    assert found.entry(found.keys_of(Owner("node", "pool"))[0]).text.endswith("'pool'")
    sizes = found.sizes
    assert sum(sizes.by_kind.values()) == len(data)
    assert sizes.by_kind["weights"] == 72 + 16 + 1 + 4
    conv = [sizes.by_node[Owner("node", "conv")], *(sizes.by_tensor[Owner("tensor", name)] for name in "xw")]
    assert sizes.by_op["Conv"] == sum(conv)


@pytest.mark.parametrize("format", ["opsn", "extents", "onnx", "scope"])
def test_element_under_a_byte_has_exact_text(format, monkeypatch):
    odd = np.array([[np.nan, -0.0], [2.6e-7, 0]], np.float32)
    odd.view(np.uint32)[1, 1] = 0x7F800001
    net = opscope.Net()
    net.constant("w", odd)
    if format == "extents":
        monkeypatch.setattr(writer, "MOST_INLINE_BYTES", 0)
        format = "opsn"
    data = opscope.Scope({"w": odd}).to_bytes() if format == "scope" else opscope.serialize(net, format)
    found, at = byte_map(data), data.index(odd.tobytes())
    elements = [found.element_at(at + 4 * index + 3) for index in range(4)]
    assert [element.text for element in elements] == ["NaN", "-0.0", "2.6e-07", "NaN (0x7f800001)"]
    assert (elements[2].offset, elements[2].size, elements[2].label) == (at + 8, 4, "[1, 0]")
    assert (found.entry(found.keys_at(at + 9)).text, found.owner_at(at)) == ("2.6e-07", Owner("tensor", "w"))
    assert (found.format, found.region_at(at).value.tobytes()) == (format, odd.tobytes())


def test_scale_is_shown_exactly():
    net = opscope.Net()
    net.input("x", (2,), quantization=opscope.Quantization([2.6e-7, np.float32(2.6e-7)], axis=0))
    scale = next(r for r in opscope.annotate(opscope.serialize(net)) if r.kind == "vector" and "scale" in r.path)
    assert text_of(scale) == f"[2.6e-07, {float(np.float32(2.6e-7))!r} (float32 2.6e-07)]"


def test_packed_varints_and_unknown_fields_are_decoded():
    model = onnx.load_from_string(opscope.serialize(opscope.Net(), "onnx"))
    model.graph.initializer.add(name="w", dims=[3], data_type=7, int64_data=[300, -1, 5])
    found = byte_map(model.SerializeToString() + b"\xf8\x06\x2a")
    [weights] = [region for region in found.regions if region.kind == "weights"]
    element = found.element_at(weights.offset + 7)
    assert (weights.value.tolist(), element.text, element.size) == ([300, -1, 5], "-1", 10)
    assert (found.regions[-1].path, found.regions[-1].value) == ("field_111[0]", 42)


@both_formats
def test_tree_reaches_every_value_and_each_byte_leads_into_it(format):
    found = byte_map(opscope.serialize(small_net(), format))
    entries = {entry.keys: entry for entry in all_entries(found)}
    assert {found.keys_at(offset) for offset in range(len(found.data))} <= {None, (), *entries}
    keys = ("graph", "nodes", 1, "op") if format == "opsn" else ("graph", "node", 1, "op_type")
    assert (entries[keys].text, entries[keys].offset) == ("'MaxPool'", bytes(found.data).index(b"MaxPool"))
    assert [entry.label for entry in found.children(list(keys[:2]), 1, 2)] == ["[1]", "[2]"]


def test_window_holds_the_regions_that_touch_it():
    found = byte_map(opscope.serialize(small_net()))
    for start, end in [(0, 1), (5, 300), (-9, 4), (len(found.data) - 1, 10**9), (10**9, 10**10)]:
        touching = [r for r in found.regions if r.offset < end and start < r.offset + r.size]
        assert found.regions_in(start, end) == touching


@both_formats
def test_file_that_is_cut_off_shows_what_came_before(format):
    data = opscope.serialize(small_net(), format)
    cut = data[: data.index(b"MaxPool") + 3]
    regions = opscope.annotate(cut)
    assert_tiles(regions, len(cut))
    assert "Conv" in [region.value for region in regions if region.kind == "string"]
    assert "cut off" in regions.damage[0].cause
    assert any(fault.path.endswith(("[1].op", "[1].op_type")) for fault in regions.damage)


def test_bytes_that_nothing_reaches_are_shown():
    data = opscope.serialize(small_net())
    last = opscope.annotate(data + b"PK\3\4")[-1]
    assert (last.offset, last.kind, bytes(last.value)) == (len(data), "unreached", b"PK\3\4")


def test_changed_identifier_is_damage_and_not_another_format():
    data = bytearray(opscope.serialize(small_net()))
    data[5] = 0
    with pytest.raises(opscope.OpscopeError, match="at byte 4: expected the identifier b'OPSN'"):
        opscope.load(data)
    regions = opscope.annotate(data)
    assert (regions[1].kind, values_by_path(regions)["graph.name"]) == ("damaged", "small")


@pytest.mark.parametrize(("data", "cause"), [(b"", "empty"), (b"\x89XYZ\r\n" + bytes(99), "need their schema")])
def test_foreign_bytes_are_tiled_and_called_so(data, cause):
    regions = opscope.annotate(data)
    assert_tiles(regions, len(data))
    assert cause in regions.damage[0].cause
