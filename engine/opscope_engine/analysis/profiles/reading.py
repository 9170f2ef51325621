"""A real runtime's profile of a net: from its file, or from a run of the installed runtime."""

import os
import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any

from opscope_engine.analysis.profiles import ort_file, ort_matching, tflite_file
from opscope_engine.analysis.profiles.placement import Kernel, Placement
from opscope_engine.analysis.profiles.tflite_matching import placed_rows
from opscope_engine.child_process import ChildProcess
from opscope_engine.data.tables import decode_text
from opscope_engine.errors import FormatError, InvalidError, OpscopeError, RunStopped, UnsupportedError
from opscope_engine.files import as_path, read_file
from opscope_engine.formats import save
from opscope_engine.formats.tflite.signatures import as_first_subgraph
from opscope_engine.graph import Analysis, Net, analyse
from opscope_engine.graph.structure import Graph
from opscope_engine.ops.tflite.options import DOMAIN as TFLITE
from opscope_engine.optional import missing
from opscope_engine.runtime import seeded_feeds
from opscope_engine.runtime.profile import Profile
from opscope_engine.tensors import Array, TensorInfo

RUNTIMES = {"onnxruntime": ("onnxruntime", "onnx"), "litert": ("ai_edge_litert", "tflite")}
"""The module and the format of each."""

_EXPECTED = "ONNX Runtime's profile JSON, or the text or CSV of TFLite's benchmark_model"
_SCRIPT = Path(__file__).with_name("runtime_process.py")
_LAUNCHES = "{} runs its kernels asynchronously, so these times may be those of launching them."


def read_profile(
    path: str | os.PathLike[str],
    net: Net,
    feeds: Mapping[str, Any] | None = None,
    *,
    runs: int | None = None,
    threads: int | None = None,
    provider: str | None = None,
) -> Profile:
    """A real runtime's profile, on the nodes of `net`.

    `path` is ONNX Runtime's profile JSON, or the text or CSV of TFLite's `benchmark_model`. `"onnxruntime"` or
    `"litert"` in its place profiles that runtime here, with `runs`, `threads` and `provider`, on `feeds` or seeded
    inputs. For a file, `feeds` give only the sizes that the net leaves open.
    """
    if not isinstance(net, Net):
        raise InvalidError(f"expected the net that was profiled, from opscope.load, not a {type(net).__name__}")
    if isinstance(path, str) and path in RUNTIMES:
        return run_profile(path, net, seeded_feeds(net, given=feeds or {})[0], runs, threads, provider)
    if (runs, threads, provider) != (None, None, None):
        raise InvalidError("runs, threads and provider are for a runtime that runs here, not for a profile's file")
    file = as_path(path, _EXPECTED)
    given = seeded_feeds(net, given=feeds)[0] if feeds else None
    return parse_profile(read_file(file, _EXPECTED), repr(str(file)), net, given)


def parse_profile(data: bytes, label: str, net: Net, feeds: Mapping[str, Array] | None = None) -> Profile:
    text = decode_text(data, label) if data.strip() else ""
    if re.match(r"\s*(\{|\[\s*(\{|\]|$))", text):
        kernels = ort_file.read_kernels(text, label)
        if runtime_of(net) == "litert":
            raise FormatError(f"{label} is a profile of another model: ONNX Runtime's, and {net.name!r} is TFLite")
        if feeds is None and (guessed := _guessed_inputs(net, kernels)):
            with suppress(OpscopeError):
                return _placed_kernels(kernels, analyse(net, guessed), label)
            kernels = ort_file.read_kernels(text, label)
        return _placed_kernels(kernels, analysis_for(net, feeds), label)
    if not tflite_file.is_benchmark(text):
        raise FormatError(f"{label} is {'no profile' if text else 'empty'}; expected {_EXPECTED}")
    rows = tflite_file.read_rows(text, label)
    if runtime_of(net) != "litert":
        raise FormatError(f"{label} is a profile of another model: TFLite's. Open the .tflite file that was profiled")
    # benchmark_model takes an open size as the file stores it, which is 1.
    ones = {
        name: TensorInfo(tuple(size if isinstance(size, int) else 1 for size in info.shape), info.dtype)
        for name, info in net.inputs.items()
        if info.shape is not None
    }
    return placed_rows(rows, analysis_for(net, feeds) if feeds else analyse(net, ones), label)


def run_profile(
    runtime: str,
    net: Net,
    feeds: Mapping[str, Array],
    runs: int | None = None,
    threads: int | None = None,
    provider: str | None = None,
    cancel: threading.Event | None = None,
) -> Profile:
    """With the runtime's default optimisations, in a child process."""
    module, suffix = RUNTIMES[runtime]
    for name, count in (("runs", runs), ("threads", threads)):
        if count is not None and (not isinstance(count, Integral) or count < 1):
            raise InvalidError(f"{name} must be a whole number from 1 up, not {count!r}")
    if absence := missing(module):
        raise UnsupportedError(absence)
    if runtime != runtime_of(net):
        raise UnsupportedError(f"{runtime} runs other nodes than this net's. Save it as .{suffix}, and profile that")

    def check() -> None:
        if cancel is not None and cancel.is_set():
            raise RunStopped("the profile was cancelled")

    child = ChildProcess(runtime)
    try:
        model = child.folder / f"model.{suffix}"
        save(as_first_subgraph(net) if runtime == "litert" else net, model)
        child.start(str(_SCRIPT), cwd=child.folder)
        has_run, answer = child.ask([(runtime, str(model), dict(feeds), runs, threads, provider)], check)
    finally:
        child.close()
    if not has_run:
        raise OpscopeError(f"{runtime} cannot profile the net: {answer}")
    label = f"what {runtime} measured"
    if runtime == "onnxruntime":
        return parse_profile(answer.encode(), label, net, feeds)
    rows = [tflite_file.Row(kind, seconds, 1, index, None, is_inside) for kind, seconds, index, is_inside in answer]
    return placed_rows(rows, analysis_for(net, feeds), label)


def runtime_of(net: Graph) -> str | None:
    """The runtime that runs these very nodes."""
    domains = {node.domain for node in net.nodes}
    if TFLITE in domains:
        return "litert"
    return None if domains & {"mnn", "armnn", "paddle"} else "onnxruntime"


def analysis_for(net: Net, feeds: Mapping[str, Array] | None) -> Analysis:
    arrays = {name: array for name, array in (feeds or {}).items() if hasattr(array, "shape")}
    return analyse(net, {name: TensorInfo(array.shape, array.dtype) for name, array in arrays.items()})


def _guessed_inputs(net: Net, kernels: Sequence[Kernel]) -> dict[str, TensorInfo]:
    """The file does not list the inputs. One with open sizes is taken for the first tensor read that fits it."""
    guessed = {}
    for name, info in net.inputs.items():
        if info.shape is not None and not all(isinstance(size, int) for size in info.shape):
            read = (shape for kernel in kernels for shape in kernel.inputs[:1])
            if shape := next((shape for shape in read if ort_matching.agrees(shape, info.shape)), None):
                guessed[name] = TensorInfo(shape, info.dtype)
    return guessed


def _placed_kernels(kernels: Sequence[Kernel], analysis: Analysis, label: str) -> Profile:
    placement = Placement(analysis, kernels, label)
    ort_matching.place(placement)
    queued = sorted({kernel.provider for kernel in kernels} & {"CUDA", "ROCM", "Dml", "WebGpu", "Js"})
    return placement.profile("onnxruntime", map(_LAUNCHES.format, queued))
