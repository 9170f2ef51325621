"""Small files that ask for much. Run as a module, it tries each under a memory cap and prints the refusals."""

import json
import resource
import struct
import sys
from pathlib import Path

import numpy as np
import psutil
from onnx import ModelProto, TensorProto, helper, numpy_helper

import opscope
from opscope_engine import flat
from opscope_engine.formats.paddle.container import sections
from opscope_engine.runtime.seeding import seeded_feeds

FORMATS = ("onnx", "opsn", "tflite", "mnn", "armnn", "nb")
TERA = [1 << 19, 1 << 19]
NODES = 250_001
ROOM = 1 << 30


def relu(shape):
    net = opscope.Net()
    net.output(net.add("Relu", net.input("x", shape)), "y")
    return net


def padding():
    net = opscope.Net()
    net.output(net.add("Pad", net.input("x", (1, 1, 1, 1)), [0, 0, 0, 0, 0, 0, *TERA]), "y")
    return net


def filling(shape):
    net = opscope.Net()
    net.output(net.add("Neg", net.add("ConstantOfShape", shape)), "y")
    return net


def with_many_nodes(format):
    """The list of nodes is replaced by a long one of zeros, at which the verifier would stop with another message."""
    data = opscope.serialize(relu((1, 4)), format)
    if format == "onnx":
        model = ModelProto.FromString(data)
        model.graph.MergeFromString(b"\x0a\x00" * (NODES - 1))
        return model.SerializeToString()
    root = next(sections(data)).root(data) if format == "nb" else flat.view(data, flat.bundled_schema(format))
    table, field = {
        "opsn": lambda: (root["graph"], "nodes"),
        "tflite": lambda: (root["subgraphs"][0], "operators"),
        "mnn": lambda: (root, "oplists"),
        "armnn": lambda: (root, "layers"),
        "nb": lambda: (root["blocks"][0], "ops"),
    }[format]()
    changed, at = bytearray(data + struct.pack("<I", NODES) + bytes(4 * NODES)), table.position(field)
    struct.pack_into("<I", changed, at, len(data) - at)
    return bytes(changed)


def sparse_onnx(shape, count):
    model = ModelProto.FromString(opscope.serialize(relu((1, 4)), "onnx"))
    for index in range(count):
        values = helper.make_tensor(f"w{index}", TensorProto.FLOAT, [1], [1])
        indices = numpy_helper.from_array(np.zeros(1, np.int64))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, shape))
    return model.SerializeToString()


def tflite_with(**tensor):
    subgraph = {"tensors": [{"name": "w", "shape": TERA, **tensor}], "outputs": [0]}
    model = {"version": 3, "subgraphs": [subgraph], "buffers": [{}, {"data": np.zeros(4, np.uint8)}]}
    return bytes(flat.build(flat.bundled_schema("tflite"), model))


def packed_mnn():
    """A sparse packing begins with its rank and shape."""
    buffer = np.frombuffer(struct.pack("<B2I", 2, *TERA) + bytes(16), np.int8)
    common = {"inputCount": TERA[0], "outputCount": TERA[1]}
    main = {"common": common, "quanParameter": {"type": 2, "shapeInt32": True, "buffer": buffer}}
    ops = [
        {"type": "Input", "main_type": "Input", "main": {"dims": [1, 1, 1, 1]}, "outputIndexes": [0]},
        {"type": "Convolution", "main_type": "Convolution2D", "main": main, "inputIndexes": [0], "outputIndexes": [1]},
    ]
    return bytes(flat.build(flat.bundled_schema("mnn"), {"oplists": ops, "tensorName": ["x", "y"]}))


def files():
    for format in FORMATS:
        yield f"nodes {format}", with_many_nodes(format)
        yield f"input {format}", opscope.serialize(relu(TERA), format)
        yield f"padding {format}", opscope.serialize(padding(), format)
    yield "filling", opscope.serialize(filling(TERA), "onnx")
    yield "sparse onnx", sparse_onnx(TERA, 1)
    yield "sparse tflite", tflite_with(buffer=1, sparsity={"traversal_order": [0, 1], "dim_metadata": [{}, {}]})
    yield "state tflite", tflite_with(is_variable=True)
    yield "packed mnn", packed_mnn()
    yield "many sparse", sparse_onnx([1 << 26], 4096)
    yield "input over the cap", opscope.serialize(relu([400 << 20]), "onnx")
    yield "result over the cap", opscope.serialize(filling([400 << 20]), "onnx")


def refusal(source):
    try:
        net = opscope.load(source)
        opscope.Session(net, threads=1).run(seeded_feeds(net)[0])
    except opscope.OpscopeError as error:
        return str(error)
    return "it ran"


def main(folder):
    sources = dict(files())
    sources["file over the cap"] = folder / "large.onnx"
    with sources["file over the cap"].open("wb") as file:
        file.write(opscope.serialize(relu((1, 4)), "onnx") * 2)
        file.truncate(3 * ROOM // 2)
    # Libraries take their address space as they load.
    refusal(sources["filling"])
    process = psutil.Process()
    cap, resident = process.memory_info().vms + ROOM, process.memory_info().rss
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    refusals = {name: refusal(source) for name, source in sources.items()}
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    print(json.dumps({"refusals": refusals, "growth": (int(peak.split()[1]) << 10) - resident}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
