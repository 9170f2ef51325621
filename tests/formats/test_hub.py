import hashlib
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest
from huggingface_hub import errors

import opscope
from opscope.cli import main

WEIGHTS = np.arange(1024, dtype=np.float32).reshape(4, 256)


def product():
    net = opscope.Net()
    net.output(net.add("MatMul", net.input("x", (1, 4)), net.constant("w", WEIGHTS)), "y")
    return net


class Hub:
    """One repository. Its cache is laid out as the library's: links to links into a store that all share."""

    def __init__(self, folder):
        self.files, self.cache, self.asked = folder / "remote", folder / "cache", []
        (self.files / "onnx").mkdir(parents=True)

    def download(self, repository, file, *, revision):
        self.asked.append((repository, file, revision))
        if not (self.files / file).exists():
            raise errors.EntryNotFoundError(file)
        data = (self.files / file).read_bytes()
        digest, own = hashlib.sha256(data).hexdigest(), self.cache / "models--me--mine"
        places = [self.cache / "blobs" / digest[:2] / digest, own / "blobs" / digest, own / "snapshots" / "c0" / file]
        if not places[2].exists():
            for place in places:
                place.parent.mkdir(parents=True, exist_ok=True)
            places[0].write_bytes(data)
            places[1].symlink_to(places[0])
            places[2].symlink_to(places[1])
        return str(places[2])


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hub.download)
    opscope.save(product(), hub.files / "onnx" / "m.onnx", external_data=True)
    return hub


def test_a_model_comes_with_its_weight_file_at_the_same_revision(hub):
    np.testing.assert_array_equal(opscope.load("hf://me/mine@refs%2Fpr%2F1/onnx/m.onnx").constants["w"], WEIGHTS)
    assert hub.asked == [("me/mine", file, "refs/pr/1") for file in ("onnx/m.onnx", "onnx/m.onnx.data")]


def test_an_mnn_model_needs_no_weight_file(hub):
    opscope.save(product(), hub.files / "m.mnn")
    assert list(opscope.load(Path("hf://me/mine/m.mnn")).outputs) == ["y"]
    assert [file for _, file, _ in hub.asked] == ["m.mnn", "m.mnn.weight"]


def test_compare_and_the_command_line_take_the_name(hub, capsys):
    assert opscope.compare(product(), {"x": [[1, 2, 3, 4]]}, "hf://me/mine/onnx/m.onnx", backend="reference").ok
    assert main(["info", "hf://me/mine/onnx/m.onnx"]) == 0
    assert "MatMul" in capsys.readouterr().out


def test_the_canvas_does_not_offer_to_save_into_the_cache(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPSCOPE_STATE_DIR", str(tmp_path / "state"))
    builder = opscope.Builder("hf://me/mine/onnx/m.onnx")
    assert builder._canvas._storage.file == Path.cwd() / "m.onnx"
    builder.close()


def test_missing_files_are_named(hub):
    with pytest.raises(opscope.OpscopeError, match=r"'me/mine' has no file 'other\.onnx'"):
        opscope.load("hf://me/mine/other.onnx")
    (hub.files / "onnx" / "m.onnx.data").unlink()
    with pytest.raises(opscope.OpscopeError, match=r"'m\.onnx\.data'.*missing"):
        opscope.load("hf://me/mine/onnx/m.onnx")


def test_weights_outside_the_models_folder_are_neither_fetched_nor_read(hub):
    model = onnx.load(hub.files / "onnx" / "m.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../../../blobs/other"
    (hub.files / "onnx" / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(opscope.OpscopeError, match="outside the model's folder"):
        opscope.load("hf://me/mine/onnx/m.onnx")
    assert len(hub.asked) == 1


@pytest.mark.parametrize("name", ["me/mine/onnx/m.onnx", "hf://me/mine", "https://example.invalid/m.onnx"])
def test_nothing_else_is_fetched(hub, name):
    with pytest.raises(opscope.OpscopeError, match=r"there is no file|hf://OWNER/REPO/FILE"):
        opscope.load(name)
    assert hub.asked == []


def test_without_the_library_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(opscope.OpscopeError, match='pip install "huggingface_hub"'):
        opscope.load("hf://me/mine/m.onnx")
