import gzip
import io
import os
import pickle
import tarfile
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import opscope
from opscope.cli import main

FORMATS = ["onnx", "opsn", "tflite", "mnn", "armnn", "nb"]
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 90387606\n"
TORCH_MAGIC = 0x1950A86A20F9469CFC6C


def relu():
    net = opscope.Net()
    net.output(net.add("Relu", net.input("x", (1, 4)), name="relu"), "y")
    return net


def zipped(*names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in names:
            archive.writestr(name, bytes(3000))
    return file.getvalue()


def tarred():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))
    return file.getvalue()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", ["MODÈLE final.ONNX", "model.txt", "model"])
def test_a_model_opens_from_the_home_folder_whatever_its_name(tmp_path, monkeypatch, format, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / name).write_bytes(opscope.serialize(relu(), format))
    results = opscope.Session(opscope.load(f"~/{name}"), "reference").run({"x": [[-1, 2, -3, 4]]})
    assert results["y"].tolist() == [[0, 2, 0, 4]]


def test_a_typed_accent_finds_the_name_as_macos_spells_it(tmp_path):
    opscope.save(relu(), tmp_path / unicodedata.normalize("NFD", "modèle.OPSN"))
    assert list(opscope.load(tmp_path / unicodedata.normalize("NFC", "modèle.OPSN")).outputs) == ["y"]


FOREIGN = {
    "lfs": (POINTER.encode(), "Git LFS pointer.*git lfs pull"),
    "lfs from Windows": (POINTER.replace("\n", "\r\n").encode("utf-16"), "Git LFS pointer"),
    "page": (b'\n\n\n<!DOCTYPE html>\n<html lang="en">', "HTML page.*Download link"),
    "saved page": (b"\xef\xbb\xbf<!-- saved from url=(0014)about:internet -->\r\n<HTML>", "HTML page"),
    "checkpoint": (zipped("best/data.pkl", "best/data/0", "best/version"), "PyTorch checkpoint.*torch.onnx.export"),
    "cut checkpoint": (zipped("best/data.pkl", "best/data/0")[:2000], "PyTorch checkpoint"),
    "script": (zipped("m/data.pkl", "m/code/m.py", "m/constants.pkl"), "TorchScript"),
    "legacy": (pickle.dumps(TORCH_MAGIC, 2) + pickle.dumps(1001, 2), "PyTorch checkpoint.*torch.onnx.export"),
    "pickle": (pickle.dumps({"w": [1.0, 2.0]}), "Python pickle"),
    "safetensors": (safetensors.numpy.save({"w": np.ones(3, np.float32)}), "safetensors.*no graph"),
    "hdf5": (b"\x89HDF\r\n\x1a\n" + bytes(100), "HDF5.*Keras.*TFLiteConverter"),
    "keras": (zipped("metadata.json", "config.json", "model.weights.h5"), "Keras model"),
    "zip": (zipped("readme.txt", "model.onnx"), "zip archive. Unpack"),
    "gzip": (gzip.compress(bytes(100), mtime=0), "gzip archive. Unpack"),
    "tar": (tarred(), "tar archive. Unpack"),
    "json": (b'{"error": "Invalid username or password."}', "JSON"),
    "zeros": (bytes(4096), "Download it again"),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_file_that_is_no_model_is_named_for_what_it_is(tmp_path, kind):
    content, cause = FOREIGN[kind]
    (path := tmp_path / "model.tflite").write_bytes(content)
    with pytest.raises(opscope.OpscopeError, match=rf"model\.tflite.*{cause}") as raised:
        opscope.load(path)
    assert all(name in str(raised.value) for name in ("ONNX", "TFLite", "MNN", "Arm NN", "Paddle-Lite", ".opsn"))


def test_a_checkpoint_is_never_unpickled(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for content in (pickle.dumps(Maker(), 2), pickle.dumps(TORCH_MAGIC, 2) + pickle.dumps(Maker(), 2)):
        with pytest.raises(opscope.OpscopeError, match="pickle"):
            opscope.load(content)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("format", FORMATS)
def test_half_a_download_is_called_that(format):
    data = opscope.serialize(relu(), format)
    with pytest.raises(opscope.OpscopeError, match=r"cut (off|short).*download"):
        opscope.load(data[: len(data) // 2])


@pytest.mark.parametrize("widget", ["Workbench", "Builder", "Stepper", "GraphView"])
def test_widgets_name_a_pointer_too(tmp_path, widget):
    (path := tmp_path / "m.onnx").write_text(POINTER)
    with pytest.raises(opscope.OpscopeError, match="Git LFS pointer"):
        getattr(opscope, widget)(path)


def test_the_byte_map_names_a_pointer_too():
    assert "Git LFS pointer" in str(opscope.annotate(POINTER.encode()).damage[0])


def test_the_command_line_names_a_pointer_too(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("m.onnx").write_text(POINTER)
    assert main(["info", "m.onnx"]) != 0
    assert "Git LFS pointer" in capsys.readouterr().err


def test_an_empty_workbench_becomes_that_of_an_upload_after_a_wrong_one():
    bench = opscope.Workbench(feeds={"x": [[-1, 2, -3, 4]]}, backend="reference")
    assert "No model yet" in bench._repr_mimebundle_()["text/plain"]
    with pytest.raises(opscope.OpscopeError, match="no model yet"):
        _ = bench.net
    opener, data = bench._opener, opscope.serialize(relu(), "tflite")
    with pytest.raises(opscope.OpscopeError, match=r"'m\.onnx'.*Git LFS pointer"):
        opener._upload("model", "m.onnx", 0, len(POINTER), [POINTER.encode()])
    for offset in range(0, len(data), 100):
        opener._upload("model", "m.tflite", offset, len(data), [data[offset : offset + 100]])
    bench.stepper.run()
    assert bench.stepper.tensor("y").tolist() == [[0, 2, 0, 4]]
    assert opener.comm is None
    bench.close()


def test_an_empty_workbench_opens_the_example_on_its_picture():
    bench = opscope.Workbench(backend="reference")
    bench._opener._open_example()
    np.testing.assert_array_equal(bench.stepper.tensor("image"), opscope.examples.feeds()["image"])
    bench.close()
