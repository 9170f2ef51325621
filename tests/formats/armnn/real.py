"""The real Arm NN, through `runner.cpp`. Run as a module, this records what it gives for `layer_cases`."""

import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import opscope
from tests.formats.armnn.layer_cases import CASES, feeds_for

RECORDED = Path(__file__).with_name("recorded.npz")
RELEASE_23_08 = 33
_NOT_IN_20_08 = ("BatchMatMul", "Cast", "ElementwiseBinary", "ElementwiseUnary", "LogicalBinary", "Reduce", "Tile")
_WITH_WEIGHTS = (
    *("BatchNormalization", "Convolution2d", "DepthwiseConvolution2d", "FullyConnected", "TransposeConvolution2d"),
)


class RefusedError(Exception):
    pass


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory()


@functools.cache
def runner():
    """The program that $OPSCOPE_ARMNN_RUNNER names, or one built against the installed Arm NN, or `None`."""
    if given := os.environ.get("OPSCOPE_ARMNN_RUNNER"):
        return given
    if not (shutil.which("g++") and Path("/usr/include/armnnDeserializer").is_dir()):
        return None
    program, source = Path(_folder().name) / "runner", Path(__file__).with_name("runner.cpp")
    subprocess.run(["g++", "-std=c++17", source, "-o", program, "-larmnn", "-larmnnSerializer"], check=True)
    return program


@functools.cache
def major_version():
    """22 for release 20.08, and 33 for 23.08."""
    return int(subprocess.run([runner()], capture_output=True, text=True, check=True).stdout)


def is_too_new(net):
    """Whether the net needs a newer Arm NN than this one."""
    ops = {node.op for node in net.nodes}
    mirrors = any(node.attrs.get("paddingMode", "Constant") != "Constant" for node in net.nodes)
    has_gelu = any(node.attrs.get("activationFunction") == "Gelu" for node in net.nodes)
    gathers_across = any(node.op == "Gather" and node.attrs.get("axis") for node in net.nodes)
    has_int64 = any(info.dtype == np.int64 for info in net.tensors.values())
    # A convolution keeps its weights within its layer.
    has_constant_layer = any(
        name in net.constants for node in net.nodes for name in node.inputs[: 1 if node.op in _WITH_WEIGHTS else None]
    )
    # 20.08 works out this layer's channels as if the batch were 1.
    is_batched = any(net.tensors[n.inputs[0]].shape[0] > 1 for n in net.nodes if n.op == "TransposeConvolution2d")
    is_new = (
        mirrors or gathers_across or has_int64 or is_batched or ("DepthwiseConvolution2d" in ops and has_constant_layer)
    )
    return has_gelu or (major_version() < RELEASE_23_08 and (is_new or not ops.isdisjoint(_NOT_IN_20_08)))


def _ids(ends):
    """The writer's rule for ends that have no binding id."""
    free = iter(sorted(set(range(len(ends))) - {info.binding_id for info in ends.values()}))
    return {name: next(free) if info.binding_id is None else info.binding_id for name, info in ends.items()}


def run_really(net, feeds):
    """Save the net, and run that file. Feeds and results go by name."""
    inputs, outputs = _ids(net.inputs), _ids(net.outputs)
    # Arm NN drops an input that nothing reads.
    read = {*outputs, *(name for node in net.nodes for name in node.inputs)}
    inputs = {name: number for name, number in inputs.items() if name in read}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        opscope.save(net, folder / "model.armnn")
        for tensor, number in inputs.items():
            feeds[tensor].tofile(folder / f"in_{number}")
        ends = [
            word for side, ids in (("in", inputs), ("out", outputs)) for n in ids.values() for word in (side, str(n))
        ]
        done = subprocess.run(
            [runner(), folder / "model.armnn", folder, *ends], capture_output=True, text=True, timeout=120
        )
        if done.returncode:
            raise RefusedError(f"status {done.returncode}: {done.stderr}")
        rows = [list(map(int, line.split()[1:])) for line in done.stdout.splitlines() if line.startswith("shape ")]
        shapes = {row[0]: row[1:] for row in rows}
        return {
            tensor: np.fromfile(folder / f"out_{number}", net.outputs[tensor].dtype).reshape(shapes[number])
            for tensor, number in outputs.items()
        }


def assert_agrees(got, right, steps=0):
    assert list(got) == list(right)
    for name, expected in right.items():
        # Arm NN gives a scalar one dimension.
        assert (got[name].shape or (1,), got[name].dtype) == (expected.shape, expected.dtype), name
        tolerance = {"float32": 1e-5, "float16": 1e-3}.get(expected.dtype.name)
        bound = steps if tolerance is None else tolerance * float(np.abs(expected).max(initial=1))
        np.testing.assert_allclose(got[name].astype(float), expected.astype(float), rtol=0, atol=bound, err_msg=name)


if __name__ == "__main__":
    results = {}
    for case, build in CASES.items():
        net = build()
        results |= {f"{case}/{name}": array for name, array in run_really(net, feeds_for(net)).items()}
    np.savez_compressed(RECORDED, **results)
