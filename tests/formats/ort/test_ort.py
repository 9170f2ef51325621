"""Files that ONNX Runtime wrote in its own format."""

import numpy as np
import onnx
import pytest

import opscope
from tests.corpus import assert_passes_check, load_case
from tests.formats.tiling import assert_tiles
from tests.one_op import optimised, run_onnxruntime

WILD = "wild/mnist_ort"


@pytest.fixture
def mnist():
    path, feeds, right = load_case(WILD)
    return path.with_suffix(".ort"), feeds, right


def test_a_published_file_runs_and_steps_to_its_stored_outputs(mnist):
    path, feeds, right = mnist
    session = opscope.Session(opscope.load(path))
    assert_passes_check(WILD, outputs := session.run(feeds), right)
    assert not session.fallbacks
    stepped = {name: array for step in session.steps(feeds) for name, array in step.outputs.items()}
    np.testing.assert_equal({name: stepped[name] for name in outputs}, outputs)


def test_a_published_file_gives_its_whole_stream():
    path, feeds, right = load_case(WILD, "stream.npz")
    session = opscope.Session(opscope.load(path.with_suffix(".ort")))
    [(name, frames)] = feeds.items()
    for run, frame in enumerate(frames):
        assert_passes_check(WILD, session.run({name: frame}), {key: rows[run] for key, rows in right.items()})


def test_it_is_saved_as_onnx_for_onnx_runtime_and_as_opsn_but_not_as_itself(mnist, tmp_path):
    path, feeds, right = mnist
    net = opscope.load(path)
    onnx.checker.check_model(saved := opscope.serialize(net, "onnx"))
    assert_passes_check(WILD, dict(zip(net.outputs, run_onnxruntime(saved, feeds), strict=True)), right)
    assert opscope.diff(opscope.load(opscope.serialize(net)), net) == []
    with pytest.raises(opscope.OpscopeError, match="writes no format 'ort'"):
        opscope.save(net, tmp_path / "copy.ort")


@pytest.mark.parametrize("name", ["mnist", "silero_vad_if"])
def test_it_is_the_net_that_the_optimiser_writes_as_onnx(name, tmp_path):
    relative = f"corpus/onnx/{name}"
    path, feeds, right = load_case(relative)
    net, twin = (opscope.load(optimised(path, tmp_path / f"model.{suffix}")) for suffix in ("ort", "onnx"))
    assert {node.name: node.op for node in net.nodes} == {node.name: node.op for node in twin.nodes}
    assert net.inputs == twin.inputs
    assert_passes_check(relative, opscope.Session(net).run(feeds), right)


def test_the_byte_explorer_shows_the_file_itself_until_the_net_is_edited(mnist):
    net = opscope.load(path := mnist[0])
    regions = opscope.annotate(path)
    assert_tiles(regions, path.stat().st_size)
    assert not regions.damage
    weights = [region.value for region in regions if region.kind == "weights"]
    assert sorted(array.tobytes() for array in weights) == sorted(array.tobytes() for array in net.constants.values())

    explorer = opscope.ByteExplorer(net)
    assert bytes(explorer._found.data) == path.read_bytes()
    for node in net.nodes:
        explorer.select(node.name)
        assert explorer._document.selection.name == node.name
    for name in ("onnx", "ort"):
        explorer._set_format(name)
        assert explorer._formats["shown"] == name
    net.add("Relu", next(iter(net.outputs)))
    edited = opscope.ByteExplorer(net)
    assert (edited._formats["shown"], edited._problem) == ("opsn", "")
    assert "ort" not in [entry["name"] for entry in edited._formats["offered"]]


def test_a_newer_version_is_refused_by_its_number(mnist):
    data = bytearray(mnist[0].read_bytes())
    [version] = [region for region in opscope.annotate(data) if (region.path, region.kind) == ("ort_version", "string")]
    data[version.offset] = ord("9")
    with pytest.raises(opscope.OpscopeError, match=r"version '9' of the \.ort format"):
        opscope.load(data)
