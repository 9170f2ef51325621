"""One-op nets, and the real LiteRT to run what we write."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as upstream
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import opscope
from opscope_engine import flat
from opscope_engine.formats.tflite.tensors import tensor_names
from opscope_engine.graph.structure import parts_of
from opscope_engine.ops.tflite.options import schema


@dataclass(frozen=True)
class Fed:
    """An operand that is an input of the net."""

    array: np.ndarray
    quantization: opscope.Quantization | None = None


@dataclass(frozen=True)
class Fixed:
    """A constant with a quantisation. One without is given as a plain array."""

    array: np.ndarray
    quantization: opscope.Quantization | None = None


def one_op(op, *operands, outputs=1, dtype=None, quantization=None, **attrs):
    """The net and its feeds. `dtype` and `quantization` are stated for every output."""
    net, feeds, names = opscope.Net(opset={"tflite": 1}), {}, []
    for position, operand in enumerate(operands):
        name = f"x{position}"
        if operand is None:
            name = None
        elif isinstance(operand, Fed):
            feeds[net.input(name, operand.array.shape, operand.array.dtype, quantization=operand.quantization)] = (
                operand.array
            )
        elif isinstance(operand, Fixed):
            net.set_tensor(net.constant(name, operand.array), quantization=operand.quantization)
        else:
            net.constant(name, operand)
        names.append(name)
    results = [f"y{position}" for position in range(outputs)]
    net.add(op, *names, name=results[0], domain="tflite", outputs=results, check=False, **attrs)
    for name in results:
        parts_of(net).declared[name] = opscope.TensorInfo(None, dtype and np.dtype(dtype), quantization)
    parts_of(net).outputs = results
    return net.copy(), feeds


def kernels_for(ops):
    """The reference kernel of this one op leaves out the last channel of its window. The usual kernel does not."""
    is_faulty = "LOCAL_RESPONSE_NORMALIZATION" in ops
    return OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if is_faulty else OpResolverType.BUILTIN_REF


def interpreter(data, resolver=OpResolverType.BUILTIN_REF):
    return Interpreter(model_content=data, experimental_op_resolver_type=resolver, num_threads=1)


def run_on_litert(net_or_bytes, feeds, resolver=OpResolverType.BUILTIN_REF):
    """The outputs by name, from LiteRT's reference kernels."""
    data = net_or_bytes if isinstance(net_or_bytes, bytes) else opscope.serialize(net_or_bytes, "tflite")
    runner = interpreter(data, resolver)
    inputs = runner.get_input_details()
    for detail in inputs:
        if tuple(detail["shape"]) != feeds[detail["name"]].shape:
            runner.resize_tensor_input(detail["index"], feeds[detail["name"]].shape, strict=True)
    runner.allocate_tensors()
    for detail in inputs:
        runner.set_tensor(detail["index"], feeds[detail["name"]])
    runner.invoke()
    # LiteRT renames some outputs.
    names = names_by_index(data)
    return {names[detail["index"]]: runner.get_tensor(detail["index"]) for detail in runner.get_output_details()}


def names_by_index(data):
    """The net's name for each tensor of the file's first subgraph."""
    tensors = flat.view(data, schema())["subgraphs"][0]["tensors"]
    return tensor_names(tensor["name"] for tensor in tensors)


def assert_agrees(net, feeds, right, backends=("reference", "cpu")):
    """Integers are equal, and floats as near as the order of a sum allows."""
    for backend in backends:
        session = opscope.Session(net, backend=backend, threads=1)
        outputs = session.run(feeds)
        assert all(node.op == "UNIQUE" for node in net.nodes if node.name in session.fallbacks)
        _assert_near(outputs, right, backend)


def _assert_near(outputs, right, backend):
    assert outputs.keys() == right.keys()
    for name, expected in right.items():
        got = outputs[name]
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype), (backend, name)
        if expected.dtype.kind in "fc":
            np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5, err_msg=f"{backend}, {name}")
        else:
            np.testing.assert_array_equal(got, expected, err_msg=f"{backend}, {name}")


def assert_streams_as_litert_does(net, feeds, runs=4):
    """With `carry`, plain and stepped runs follow LiteRT from run to run. Without it, each is LiteRT's first."""
    data = opscope.serialize(net, "tflite")
    net = opscope.load(opscope.serialize(opscope.load(opscope.serialize(opscope.load(data))), "tflite"))
    frames = [{name: np.roll(array, run) for name, array in feeds.items()} for run in range(runs)]
    runner, names, rights = interpreter(opscope.serialize(net, "tflite")), names_by_index(data), []
    runner.allocate_tensors()
    for frame in frames:
        for detail in runner.get_input_details():
            runner.set_tensor(detail["index"], frame[detail["name"]])
        runner.invoke()
        rights.append({names[end["index"]]: runner.get_tensor(end["index"]) for end in runner.get_output_details()})
    for backend in ("reference", "cpu"):
        plain, stepped, afresh = (opscope.Session(net, backend, 1, carry) for carry in (True, True, False))
        for frame, right in zip(frames, rights, strict=True):
            _assert_near(outputs := plain.run(frame), right, backend)
            seen = {name: array for step in stepped.steps(frame) for name, array in step.outputs.items()}
            assert all(seen[name].tobytes() == array.tobytes() for name, array in outputs.items())
            _assert_near(afresh.run(frames[0]), rights[0], backend)
        assert plain.fallbacks == []
        assert any(not np.array_equal(array, outputs[name]) for name, array in afresh.run(frames[-1]).items())
        plain.reset()
        _assert_near(plain.run(frames[0]), rights[0], backend)


def unpacked(data):
    """A file as LiteRT's own generated code reads it."""
    return upstream.ModelT.InitFromPackedBuf(data, 0)


def changed(net, change):
    """The net's file, after `change` has worked on it, as LiteRT's own generated code writes it."""
    model, builder = unpacked(opscope.serialize(net, "tflite")), flatbuffers.Builder()
    change(model)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
