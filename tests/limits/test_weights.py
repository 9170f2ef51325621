"""What a model's weights cost to save, and that they outlive their file."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import opscope
from opscope_engine.formats import content

SUFFIXES = ["opsn", "onnx", "tflite", "mnn", "armnn", "nb"]
SIZE = 1 << 19

SAVES_UNDER_A_CAP = """
import resource, sys
import numpy as np, psutil, opscope

def net_of(weight):
    net = opscope.Net()
    net.output(net.add("Add", net.input("x", weight.shape), net.constant("w", weight)), "y")
    return net

def capped(room, *arguments):
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + room, -1))
    try:
        (opscope.save if len(arguments) > 1 else opscope.serialize)(*arguments)
        return "saved"
    except opscope.OpscopeError as error:
        return str(error)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))

size = 40 << 20
small, large = net_of(np.ones(4, np.float32)), net_of(np.ones(size // 4, np.float32))
for path in sys.argv[1:]:
    opscope.save(small, path)
    print(capped(size * 3 // 2, large, path))
print(capped(size // 2, large))
"""


def adding(weight):
    net = opscope.Net()
    net.output(net.add("Add", net.input("x", weight.shape), net.constant("w", weight)), "y")
    return net


@pytest.mark.parametrize("mapped_from", [content.MAPPED_FROM, 1], ids=["read", "mapped"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_open_net_keeps_its_weights_when_its_file_is_overwritten(tmp_path, monkeypatch, suffix, mapped_from):
    monkeypatch.setattr(content, "MAPPED_FROM", mapped_from)
    path, weight = tmp_path / f"m.{suffix}", np.arange(SIZE, dtype=np.float32)
    opscope.save(adding(weight), path)
    net, regions, old = opscope.load(path), opscope.annotate(path), path.read_bytes()
    for new in (opscope.serialize(adding(-weight), suffix), b""):
        path.write_bytes(new)
        np.testing.assert_array_equal(net.constants["w"], weight)
        largest = max(regions, key=lambda region: region.size)
        assert largest.value.tobytes() == old[largest.offset : largest.offset + largest.size]
    assert list(tmp_path.iterdir()) == [path]


def test_external_weights_and_fed_arrays_outlive_their_files(tmp_path):
    weight = np.arange(SIZE, dtype=np.float32)
    opscope.save(adding(weight), tmp_path / "m.onnx", external_data=True)
    np.save(tmp_path / "x.npy", weight)
    net = opscope.load(tmp_path / "m.onnx")
    feed = opscope.read_input(tmp_path / "x.npy", net)
    for path in tmp_path.iterdir():
        path.write_bytes(b"")
    np.testing.assert_array_equal([net.constants["w"], feed.array], [weight, weight])


def test_a_file_that_is_written_while_it_is_read_is_refused(tmp_path, monkeypatch):
    opscope.save(adding(np.ones(4, np.float32)), path := tmp_path / "m.opsn")
    data = path.read_bytes()
    monkeypatch.setattr(Path, "read_bytes", lambda path: data[: path.write_bytes(data * 2)])
    with pytest.raises(opscope.OpscopeError, match="changed while it was read"):
        opscope.load(path)


def test_a_large_file_is_read_if_no_folder_has_room_for_its_copy(tmp_path, monkeypatch):
    def full(**options):
        raise OSError(28, "No space left on device")

    opscope.save(adding(np.float32([1, 2])), tmp_path / "m.opsn")
    monkeypatch.setattr(content, "MAPPED_FROM", 1)
    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    assert opscope.load(tmp_path / "m.opsn").constants["w"].tolist() == [1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_a_save_needs_room_for_one_copy_at_most_and_says_so_if_it_lacks_that(tmp_path):
    paths = [tmp_path / f"m.{suffix}" for suffix in SUFFIXES]
    done = subprocess.run([sys.executable, "-c", SAVES_UNDER_A_CAP, *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *saves, refusal = done.stdout.splitlines()
    assert saves == ["saved"] * len(SUFFIXES)
    assert "not enough memory to save" in refusal


def test_onnx_weights_written_in_place_give_the_bytes_that_protobuf_would():
    body, net = opscope.Net(), opscope.Net()
    inner = np.arange(5000, dtype=np.float32)
    body.output(body.add("Identity", body.constant("inner", inner)), "z")
    net.output(net.add("If", net.input("c", (), "bool"), then_branch=body, else_branch=body), "y")
    outer = np.arange(SIZE * 2, dtype=np.int16)
    net.output(net.add("Identity", net.constant("outer", outer)), "w")
    data = opscope.serialize(net, "onnx")
    model = onnx.load_from_string(data)
    assert model.SerializeToString(deterministic=True) == data
    assert model.graph.initializer[0].raw_data == outer.tobytes()
    assert [each.g.initializer[0].raw_data for each in model.graph.node[0].attribute] == [inner.tobytes()] * 2
