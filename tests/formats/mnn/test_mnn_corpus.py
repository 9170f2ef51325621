"""The real MNN models: they run, step, survive a save, and what we write runs in MNN."""

import json

import numpy as np
import pytest

import opscope
from tests.corpus import assert_passes_check, load_case, shared_path
from tests.formats.mnn import real_mnn
from tests.formats.mnn.peers import assert_agree, assert_same_bits, real_outputs, reloaded, run
from tests.formats.stepping import run_and_step
from tests.formats.tiling import assert_tiles

INT8 = "wild_ultraface_slim320_quant"
TINY = [f"tiny_conv{kind}" for kind in ("", "_external", "_fp16", "_int4_block", "_int5_sym", "_int8")]
LARGE = ["squeezenet_fp16", "squeezenet_int8", "ultraface_rfb320", "wild_ultraface_slim320", INT8]
MODELS = ["callback_tanh", "mnist", *TINY, *LARGE]


def model(name):
    path, feeds, right = load_case(f"corpus/mnn/{name}")
    return opscope.load(path.with_name("model.mnn")), feeds, right


def assert_right(name, outputs, right):
    if name != INT8:
        return assert_passes_check(f"corpus/mnn/{name}", outputs, right)
    best = right["scores"][0, :, 1].argmax()
    assert outputs["scores"][0, :, 1].argmax() == best
    return np.testing.assert_allclose(outputs["boxes"][0, best], right["boxes"][0, best], atol=0.2)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", MODELS)
def test_model_passes_its_check_and_stepping_changes_no_bit(name, backend):
    net, feeds, right = model(name)
    assert_right(name, run_and_step(net, backend, feeds)[0], right)


@pytest.mark.parametrize("name", MODELS)
def test_model_survives_opsn_and_then_its_own_format(name):
    net, feeds, _ = model(name)
    counts = json.loads(shared_path(f"corpus/mnn/{name}/about.json").read_text())["op_counts"]
    assert len(net.nodes) == sum(count for op, count in counts.items() if op not in ("Input", "Const"))
    saved = reloaded(through := reloaded(net, "opsn"))
    assert opscope.diff(net, through) == opscope.diff(net, saved) == []
    assert_same_bits(run(saved, feeds, "cpu"), run(net, feeds, "cpu"))


def test_mnn_runs_what_we_wrote_also_after_a_cut_and_an_edit(tmp_path):
    models = {name: model(name) for name in MODELS}
    cases = {name: (net, feeds) for name, (net, feeds, _) in models.items()}
    whole, feeds = cases["tiny_conv_int4_block"]
    pooled = next(node for node in whole.nodes if node.op == "Pooling").inputs[0]
    inner = opscope.Session(whole).run(feeds, keep=[pooled])[pooled]
    cases["cut"] = whole.cut(inputs=[pooled], outputs=["prob"]), {pooled: inner}
    cases["edited"] = (edited := whole.copy()), feeds
    edited.set_constants({"c3/weight": whole.constants["c3/weight"] * 0.37})
    edited.insert("a", "LeakyRelu", alpha=0.3)
    real = real_outputs(cases, tmp_path)
    # MNN's int8 rounding depends on the CPU, so for that model the right value is its own on the original file.
    _, int8_feeds, stored = models.pop(INT8)
    [original] = real_mnn.run([(shared_path(f"corpus/mnn/{INT8}/model.mnn"), int8_feeds, stored)], tmp_path)
    assert_same_bits(real[INT8], original)
    for name, (_, _, right) in models.items():
        assert_right(name, real[name], right)
    for name in ("cut", "edited"):
        assert_agree(real[name], run(*cases[name]))
    assert opscope.diff(cases["cut"][0], reloaded(cases["cut"][0])) == []


def test_converters_softmax_fault_gives_all_ones_as_in_mnn():
    _, feeds, right = load_case("corpus/onnx/squeezenet")
    net = opscope.load(shared_path("faults/squeezenet_softmax_axis/model.mnn"))
    assert_agree(run(net, feeds, "cpu"), {name: np.ones_like(array) for name, array in right.items()}, 0)


def packed_tanh():
    net = opscope.Net()
    net.output(net.add("Tanh", net.input("x", (1, 1, 1, 64))), "y")
    return reloaded(net)


@pytest.mark.parametrize("make", [packed_tanh, lambda: model("callback_tanh")[0]], ids=["ours", "corpus"])
def test_callback_contract(make):
    net, seen = make(), []
    feeds = dict.fromkeys(net.inputs, np.ones((1, 1, 1, 64), np.float32))

    def before(tensors, info):
        seen.append((info.op, info.type, len(tensors)))
        return False

    def after(tensors, info):
        seen.append((info.op, info.type, [tensor.shape[-1] for tensor in tensors]))

    [skipped] = opscope.Session(net).run(feeds, before=before, after=after).values()
    assert seen == [("TanH", "UnaryOp", 1), ("TanH", "UnaryOp", [64])]
    assert not skipped.any()
    with pytest.raises(opscope.RunStopped):
        opscope.Session(net).run(feeds, after=lambda tensors, info: False)


@pytest.mark.parametrize("name", ["callback_tanh", *TINY])
def test_bytes_tile_and_weights_are_marked(name):
    data = shared_path(f"corpus/mnn/{name}/model.mnn").read_bytes()
    regions = opscope.annotate(data)
    assert_tiles(regions, len(data))
    assert "damaged" not in {region.kind for region in regions}
    share = sum(region.size for region in regions if region.kind == "weights") / len(data)
    assert share < 0.05 if name in ("callback_tanh", "tiny_conv_external") else share > 0.3


def test_missing_or_short_weight_file_is_named(tmp_path):
    source = shared_path("corpus/mnn/tiny_conv_external/model.mnn")
    (path := tmp_path / "net.mnn").write_bytes(source.read_bytes())
    with pytest.raises(opscope.OpscopeError, match="by its path"):
        opscope.load(source.read_bytes())
    with pytest.raises(opscope.OpscopeError, match=r"'net\.mnn\.weight'.*missing"):
        opscope.load(path)
    (tmp_path / "net.mnn.weight").write_bytes(bytes(2000))
    with pytest.raises(opscope.OpscopeError, match=r"op 'c3'.*cut off"):
        opscope.load(path)


@pytest.mark.parametrize("name", ["tiny_conv_fp16", "tiny_conv_int4_block", "tiny_conv_int5_sym"])
def test_packed_weights_are_saved_as_they_were_unless_edited(name):
    def buffers(data):
        regions = opscope.annotate(data)
        return [
            data[r.offset : r.offset + r.size] for r in regions if r.kind == "weights" and "quanParameter" in r.path
        ]

    original = buffers(shared_path(f"corpus/mnn/{name}/model.mnn").read_bytes())
    net = reloaded(model(name)[0], "opsn")
    assert sorted(buffers(opscope.serialize(net, "mnn"))) == sorted(original)
    weight = net.constants["c3/weight"].copy()
    weight.flat[7] = np.nextafter(weight.flat[7], np.float32(9))
    net.set_constants({"c3/weight": weight})
    assert opscope.diff(net, reloaded(net)) == []
    assert set(buffers(opscope.serialize(net, "mnn"))) < set(original)
