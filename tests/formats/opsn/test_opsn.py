import dataclasses
import mmap
import os
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import opscope
from opscope_engine import flat
from opscope_engine.formats import content
from opscope_engine.formats.opsn import header, writer
from opscope_engine.formats.opsn.header import VERSION
from opscope_engine.graph.structure import Function, Node, Parts, parts_of
from tests.corpus import CORPUS, load_case
from tests.formats.nets import exact, net_with_everything, random_net, small_net
from tests.one_op import run_onnxruntime

SAMPLES = Path(__file__).with_name("samples")


def heavy_net(count=2, size=1 << 18):
    net = opscope.Net()
    y = net.input("x", (size,))
    for index in range(count):
        y = net.add("Add", y, net.constant(f"w{index}", np.arange(size, dtype=np.float32) * (index + 1)))
    net.output(y, "y")
    return net


def owner_of(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return array.obj if isinstance(array, memoryview) else array


def rebuilt(net, change):
    model = flat.plain(flat.view(opscope.serialize(net), header.schema()))
    change(model["graph"])
    return bytes(flat.build(header.schema(), model))


def test_serializer_contract():
    net = opscope.Net()
    x = net.input("input", (1, 2, 2, 1), binding_id=0, quantization=opscope.Quantization(1, 0))
    net.output(net.add("Relu", x, name="activation"), "output", binding_id=0, quantization=opscope.Quantization(4, 0))
    again = opscope.load(opscope.serialize(net))
    [node] = again.nodes
    assert (node.name, node.op) == ("activation", "Relu")
    ends = [again.tensors[name] for name in (*node.inputs, *node.outputs)]
    assert [(end.quantization.scale, end.quantization.zero_point) for end in ends] == [((1,), (0,)), ((4,), (0,))]
    assert (again.inputs["input"].binding_id, again.outputs["output"].binding_id) == (0, 0)
    feed = np.array([0, -5.3, 42, -42], np.float32).reshape(1, 2, 2, 1)
    assert opscope.Session(again, backend="reference").run({0: feed})[0].ravel().tolist() == [0, 0, 42, 0]


def test_format_holds_every_field_of_a_net():
    """A new field needs a place in the schema, the reader and the writer, and a value in `net_with_everything`."""
    held = {
        Parts: "name inputs outputs constants nodes opsets functions declared overridable positions metadata extras "
        "nested",
        Node: "name op inputs outputs attrs domain _overload _extras",
        Function: "body attributes",
        opscope.TensorInfo: "shape dtype quantization binding_id",
        opscope.Quantization: "scale zero_point axis",
    }
    for kind, names in held.items():
        assert {field.name for field in dataclasses.fields(kind)} == set(names.split())
    assert exact(opscope.load(opscope.serialize(net_with_everything()))) == exact(net_with_everything())


@pytest.mark.parametrize("name", ["everything", "everything_in_extents"])
def test_sample_of_version_1_opens_with_all_its_contents(name):
    """The samples are never written again: they stand for the files that users have."""
    assert exact(opscope.load(SAMPLES / f"v1_{name}.opsn")) == exact(net_with_everything())


def test_sample_of_version_1_runs():
    outputs = opscope.Session(opscope.load(SAMPLES / "v1_small.opsn"), backend="reference").run(
        {"x": np.ones((1, 1, 2, 4), np.float32)}
    )
    # The largest window sums are -2-1-5-4 = -12 and -3-2-6-5 = -16, then 3+...+8 = 33 twice; the branch doubles them.
    assert outputs["y"].tolist() == [[-24, -32, 66, 66]]


def test_random_nets_survive_exactly_and_give_the_same_bytes():
    for seed in range(200):
        net = random_net(np.random.default_rng(seed))
        data = opscope.serialize(net)
        again = opscope.load(data)
        assert exact(again) == exact(net), seed
        assert data == opscope.serialize(again) == opscope.serialize(random_net(np.random.default_rng(seed))), seed


@pytest.mark.parametrize("name", CORPUS)
def test_onnx_model_survives_the_way_through_opsn(name, tmp_path):
    path, feeds, _ = load_case(f"corpus/onnx/{name}")
    net = opscope.load(path)
    opscope.save(net, tmp_path / "m.opsn")
    between = opscope.load(tmp_path / "m.opsn")
    assert exact(between) == exact(net)
    data = opscope.serialize(between, format="onnx")
    assert opscope.diff(net, between) == opscope.diff(net, opscope.load(data)) == []
    assert exact(run_onnxruntime(data, feeds)) == exact(run_onnxruntime(path.read_bytes(), feeds))


@pytest.mark.parametrize("name", ["mnist", "silero_vad_if"])
def test_our_own_outputs_keep_their_bits(name, tmp_path):
    path, feeds, _ = load_case(f"corpus/onnx/{name}")
    opscope.save(opscope.load(path), tmp_path / "m.opsn")
    before, after = (opscope.Session(opscope.load(source)).run(feeds) for source in (path, tmp_path / "m.opsn"))
    assert exact(after) == exact(before)


def test_subgraph_keeps_functions_of_its_own():
    outer, inner = small_net(), net_with_everything()
    parts_of(outer).nodes.append(Node("holder", "Holder", (), ("held",), {"graph": inner}))
    assert exact(opscope.load(opscope.serialize(outer)).nodes[-1].attrs["graph"]) == exact(inner)


def test_array_of_any_layout_is_saved_by_its_values():
    net, values = opscope.Net(), np.arange(12).reshape(3, 4)
    parts_of(net).constants.update(swapped=values.astype(">i4"), strided=values.T[::2])
    constants = opscope.load(opscope.serialize(net)).constants
    assert (constants["swapped"].tolist(), constants["strided"].tolist()) == (values.tolist(), values.T[::2].tolist())


@pytest.mark.parametrize("most_inline", [1 << 30, 1 << 20, 0], ids=["inline", "both", "extents"])
def test_weights_are_aligned_mapped_and_read_only(tmp_path, monkeypatch, most_inline):
    monkeypatch.setattr(writer, "MOST_INLINE_BYTES", most_inline)
    monkeypatch.setattr(content, "MAPPED_FROM", 1)
    opscope.save(heavy_net(), tmp_path / "m.opsn")
    assert (tmp_path / "m.opsn").read_bytes() == opscope.serialize(heavy_net())
    net = opscope.load(tmp_path / "m.opsn")
    assert exact(net) == exact(heavy_net())
    for array in net.constants.values():
        assert isinstance(owner_of(array), mmap.mmap)
        assert array.ctypes.data % 64 == 0
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.setflags(write=True)


def test_weights_may_lie_past_four_gigabytes(tmp_path):
    """The file is sparse, so it takes no room."""
    far = 5 << 30
    tensor = {"dtype": "Int32", "shape": [2], "extent": {"offset": far, "size": 8}}
    model = {"version": 1, "data_offset": 4096, "graph": {"constants": [{"name": "w", "tensor": tensor}]}}
    path = tmp_path / "m.opsn"
    with path.open("wb") as file:
        file.write(bytes(flat.build(header.schema(), model)))
        file.seek(4096 + far)
        file.write(struct.pack("<2i", 7, -9))
    assert opscope.load(path).constants["w"].tolist() == [7, -9]
    last = opscope.annotate(path)[-1]
    assert (last.offset, last.kind, last.value.tolist()) == (4096 + far, "weights", [7, -9])
    path.unlink()


def test_saving_takes_no_copy_of_the_weights(tmp_path):
    net = heavy_net(4, 1 << 20)
    tracemalloc.start()
    opscope.save(net, tmp_path / "m.opsn")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_net_is_saved_over_the_file_that_it_is_mapped_from(tmp_path, monkeypatch):
    monkeypatch.setattr(content, "MAPPED_FROM", 1)
    path = tmp_path / "m.opsn"
    opscope.save(heavy_net(), path)
    net = opscope.load(path)
    opscope.save(net, path)
    assert exact(opscope.load(path)) == exact(heavy_net())
    opscope.save(small_net(), path)
    path.unlink()
    assert exact(net) == exact(heavy_net())


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_save_that_fails_halfway_leaves_the_mapped_file_whole(tmp_path, monkeypatch, fault):
    path = tmp_path / "m.opsn"
    opscope.save(heavy_net(), path)
    old, net, raw = path.read_bytes(), opscope.load(path), flat.Blob.raw
    net.metadata["changed"] = "yes"

    def failing(blob):
        if blob.array is net.constants["w1"]:
            raise fault
        return raw(blob)

    monkeypatch.setattr(flat.Blob, "raw", failing)
    with pytest.raises(KeyboardInterrupt if isinstance(fault, KeyboardInterrupt) else opscope.OpscopeError):
        opscope.save(net, path)
    assert (os.listdir(tmp_path), path.read_bytes()) == (["m.opsn"], old)
    assert net.constants["w1"][-1] == 2 * ((1 << 18) - 1)


def test_small_file_may_be_overwritten_in_place_and_a_bytearray_changed(tmp_path):
    data = bytearray(opscope.serialize(small_net()))
    (tmp_path / "m").write_bytes(data)
    nets = [opscope.load(tmp_path / "m"), opscope.load(data), opscope.load(memoryview(data))]
    (tmp_path / "m").write_bytes(b"")
    data[:] = bytes(len(data))
    assert [exact(net) for net in nets] == [exact(small_net())] * 3


def test_content_decides_the_format(tmp_path):
    (tmp_path / "m.onnx").write_bytes(opscope.serialize(small_net()))
    (tmp_path / "m.opsn").write_bytes(opscope.serialize(small_net(), format="onnx"))
    assert opscope.diff(opscope.load(tmp_path / "m.onnx"), opscope.load(tmp_path / "m.opsn")) == []
    with pytest.raises(opscope.OpscopeError, match=r"Scope\.from_bytes"):
        opscope.load(opscope.Scope({"w": [1]}).to_bytes())


def test_newer_version_is_named_even_if_the_rest_looks_damaged():
    data = bytearray(opscope.serialize(small_net()))
    model = flat.view(bytes(data), header.schema())
    data[model.position("version")], data[model.position("graph")] = VERSION + 1, 1
    with pytest.raises(
        opscope.OpscopeError, match=rf"version {VERSION + 1} of the \.opsn format, from a newer opscope.*upgrade"
    ):
        opscope.load(data)
    assert "newer opscope" in opscope.annotate(data).damage[0].cause


def test_every_cut_of_a_file_is_refused_with_a_byte_offset():
    data = opscope.serialize(small_net())
    for length in range(8, len(data), 3):
        with pytest.raises(opscope.OpscopeError, match=r"at byte \d"):
            opscope.load(data[:length])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda g: g["nodes"][1].update(name="conv"), r"nodes\[1\].name\): a node has no name of its own: 'conv'"),
        (lambda g: g["nodes"][1].update(outputs=["w"]), "writes tensor 'w', which already exists"),
        (lambda g: g["constants"][1].update(name="w"), r"constants\[1\].name\): 'w' is listed twice"),
        (lambda g: g["inputs"][0].update(name="w"), "an input has no name of its own"),
        (lambda g: g["inputs"][0]["shape"][0].update(size=-1), "negative"),
        (lambda g: g["inputs"][0]["quantization"].update(zero_point=[]), "1 scales and 0 zero points"),
        (lambda g: g["inputs"].append({"name": "b", "binding_id": 0}), "both have the binding id 0"),
        (lambda g: g["constants"][0]["tensor"].update(shape=[2**40]), "takes 4,398,046,511,104 bytes, but .* 72"),
        (lambda g: g["constants"][0]["tensor"].update(shape=[0, 2**62, 2**62], data=[]), "no array can have"),
        (lambda g: g["constants"][0]["tensor"].update(dtype=200), "the dtype 200 is unknown"),
        (lambda g: g["nodes"][0]["attributes"][0].update(value_type=0, value=None), "the value is missing"),
        (lambda g: g.update(overridable=["x"]), "'x' is no constant"),
        (lambda g: g.update(positions=[{"name": "conv", "at": {"x": np.nan, "y": 0}}]), "cannot lie at"),
    ],
)
def test_well_formed_file_that_breaks_a_rule_of_nets_is_refused(change, cause):
    data = rebuilt(small_net(), change)
    with pytest.raises(opscope.OpscopeError, match=cause) as raised:
        opscope.load(data)
    assert str(opscope.annotate(data).damage[0]) in str(raised.value)


def test_nodes_of_another_writer_are_put_in_run_order():
    net = opscope.load(rebuilt(small_net(), lambda graph: graph["nodes"].reverse()))
    assert [node.name for node in net.nodes] == ["conv", "pool", "flat", "choice"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda parts: parts.metadata.update(epochs=3), "metadata .* cannot hold 'epochs': 3"),
        (lambda parts: parts.metadata.update(note="\ud800"), r"metadata\[0\].value: .* is not valid Unicode"),
        (lambda parts: parts.nodes.append(Node("n", "Op", (), (), {"a": 2**64})), "node 'n' .* of 'a'"),
        (lambda parts: parts.nodes.append(Node("n", "Op", (), (), {"a": {}})), "node 'n' .* of 'a'"),
        (lambda parts: parts.nodes.append(parts.nodes[0]), "no name of its own"),
    ],
)
def test_what_the_format_cannot_hold_is_named(tmp_path, change, cause):
    change(parts_of(net := small_net()))
    with pytest.raises(opscope.OpscopeError, match=cause):
        opscope.save(net, tmp_path / "m.opsn")
    assert not os.listdir(tmp_path)


def nested_net(depth):
    net = opscope.Net()
    for _ in range(depth):
        inner, net = net, opscope.Net()
        parts_of(net).nodes.append(Node("n", "Holder", (), ("t",), {"body": inner}))
    return net


def test_nesting_that_could_not_be_read_again_is_not_saved():
    assert opscope.load(opscope.serialize(nested_net(41))).nodes[0].op == "Holder"
    for depth in (42, 400):
        with pytest.raises(opscope.OpscopeError, match="nested deeper than the limit"):
            opscope.serialize(nested_net(depth))
