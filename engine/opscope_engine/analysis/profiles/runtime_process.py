"""A real runtime that profiles a model, in a process of its own. It is run as a script, and imports nothing of opscope.

One request comes pickled on standard input. The answer is the profile, or why there is none.
"""

import ctypes
import os
import pickle
import statistics
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from importlib.metadata import version
from pathlib import Path
from typing import Any

_SECONDS, _FEWEST_RUNS, _MOST_RUNS = 0.5, 3, 30
_CPU_ACCELERATOR, _LOCK_TO_WRITE = 1, 1
_OPERATOR, _DELEGATED_OPERATOR = 2, 8


def repeat(run: Callable[[], object], runs: int | None) -> None:
    enough = time.monotonic() + _SECONDS
    for done in range(runs or _MOST_RUNS):
        if runs is None and done >= _FEWEST_RUNS and time.monotonic() > enough:
            break
        run()


def onnxruntime(path: str, feeds: dict[str, Any], runs: int | None, threads: int | None, provider: str | None) -> str:
    import onnxruntime

    provider = f"{(provider or 'CPU').removesuffix('ExecutionProvider')}ExecutionProvider"
    available = {name.lower(): name for name in onnxruntime.get_available_providers()}
    if provider.lower() not in available:
        raise LookupError(f"it has no {provider}, only {', '.join(available.values())}")
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.log_severity_level, options.intra_op_num_threads = True, 3, threads or 0
    session = onnxruntime.InferenceSession(path, options, providers=[available[provider.lower()]])
    session.run(None, feeds)
    repeat(lambda: session.run(None, feeds), runs)
    return Path(session.end_profiling()).read_text(errors="replace")


class Layout(ctypes.Structure):
    _fields_ = (("rank", c_uint), ("sizes", c_int * 8), ("strides", c_uint * 8))


class TensorType(ctypes.Structure):
    _fields_ = (("element", c_int), ("layout", Layout))


class Event(ctypes.Structure):
    _fields_ = (
        *(("tag", c_char_p), ("kind", c_int), ("start", c_uint64), ("microseconds", c_uint64)),
        *(("memory", c_size_t * 6), ("index", c_uint64), ("subgraph", c_uint64), ("source", c_int)),
    )


class LiteRt:
    """Its C interface, since its Python interface has no profiler."""

    def __init__(self) -> None:
        import ai_edge_litert

        found = list(Path(ai_edge_litert.__path__[0]).glob("libLiteRt.*"))
        release = version("ai-edge-litert")
        if not found or tuple(map(int, release.split(".")[:2])) < (2, 4):
            raise RuntimeError(f"profiling needs ai-edge-litert 2.4 or later with its libLiteRt, not {release}")
        self._library = ctypes.CDLL(str(found[0]))

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, f"LiteRt{name}")(*arguments):
            raise RuntimeError(f"LiteRt{name} failed with status {status}")

    def get(self, name: str, *arguments: object, kind: Any = c_void_p) -> Any:
        self.call(name, *arguments, byref(result := kind()))
        return result


def litert(path: str, feeds: dict[str, Any], runs: int | None, threads: int | None, provider: str | None) -> Any:
    """Of each kernel in turn: its type, median seconds, index, and whether it is a delegate's."""
    if provider and provider.upper() != "XNNPACK":
        raise LookupError(f"it is profiled with XNNPACK alone. For {provider}, open what benchmark_model prints")
    api, first = LiteRt(), c_size_t(0)
    environment = api.get("CreateEnvironment", 0, None)
    model, options = api.get("CreateModelFromFile", environment, os.fsencode(path)), api.get("CreateOptions")
    api.call("SetOptionsHardwareAccelerators", options, _CPU_ACCELERATOR)
    settings = {b"runtime_options_string": b"enable_profiling = true\n"}
    settings |= {b"xnnpack": b"num_threads = %d\n" % threads} if threads else {}
    keep = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: None)
    for key, toml in settings.items():
        api.call("AddOpaqueOptions", options, api.get("CreateOpaqueOptions", key, toml, keep))
    compiled = api.get("CreateCompiledModel", environment, model, options)
    signature = api.get("GetModelSignature", model, first)

    def tensors(side: str) -> list[c_void_p]:
        count = api.get(f"GetNumSignature{side}s", signature, kind=c_size_t).value
        return [api.get(f"GetSignature{side}TensorByIndex", signature, c_size_t(index)) for index in range(count)]

    def buffers(side: str, layouts: Any) -> Any:
        made = []
        for index, tensor in enumerate(tensors(side)):
            typed = api.get("GetRankedTensorType", tensor, kind=TensorType)
            typed.layout = layouts[index]
            needs = api.get(f"GetCompiledModel{side}BufferRequirements", compiled, first, c_size_t(index))
            made.append(api.get("CreateManagedTensorBufferFromRequirements", environment, byref(typed), needs))
        return (c_void_p * len(made))(*made)

    arrays = [feeds[api.get("GetTensorName", tensor, kind=c_char_p).value.decode()] for tensor in tensors("Input")]
    layouts = [Layout(array.ndim, array.shape) for array in arrays]
    for index, (array, layout) in enumerate(zip(arrays, layouts, strict=True)):
        stored = api.get("GetCompiledModelInputTensorLayout", compiled, first, c_size_t(index), kind=Layout)
        if tuple(stored.sizes[: array.ndim]) != array.shape:
            sizes = layout.sizes, c_size_t(array.ndim)
            api.call("CompiledModelResizeInputTensor", compiled, first, c_size_t(index), *sizes)
    results = (Layout * len(tensors("Output")))()
    api.call("GetCompiledModelOutputTensorLayouts", compiled, first, c_size_t(len(results)), results, True)
    inputs, outputs = buffers("Input", layouts), buffers("Output", results)
    for array, buffer in zip(arrays, map(c_void_p, inputs), strict=True):
        if array.nbytes != api.get("GetTensorBufferPackedSize", buffer, kind=c_size_t).value:
            raise ValueError(f"it takes no input of {array.dtype} {list(array.shape)}")
        api.call("LockTensorBuffer", buffer, byref(address := c_void_p()), _LOCK_TO_WRITE)
        ctypes.memmove(address, array.tobytes(), array.nbytes)
        api.call("UnlockTensorBuffer", buffer)

    profiler = api.get("CompiledModelGetProfiler", compiled)
    timed = []

    def run() -> None:
        api.call("ResetProfiler", profiler)
        api.call("StartProfiler", profiler)
        api.call("RunCompiledModel", compiled, first, c_size_t(len(inputs)), inputs, c_size_t(len(outputs)), outputs)
        events = (Event * api.get("GetNumProfilerEvents", profiler, kind=c_int).value)()
        api.call("GetProfilerEvents", profiler, len(events), events)
        own = [each for each in events if each.kind in (_OPERATOR, _DELEGATED_OPERATOR) and not each.subgraph]
        timed.append([(each.tag.decode(), each.microseconds / 1e6, each.index, each.kind != _OPERATOR) for each in own])

    run()
    timed.clear()
    repeat(run, runs)
    return [
        (turn[0][0], statistics.median(each[1] for each in turn), *turn[0][2:]) for turn in zip(*timed, strict=True)
    ]


def serve() -> None:
    # Runtimes print to standard output, so the answer gets a descriptor of its own.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    runtime, *request = pickle.load(sys.stdin.buffer)
    try:
        answer = True, {"onnxruntime": onnxruntime, "litert": litert}[runtime](*request)
    except Exception as error:
        answer = False, str(error)
    pickle.dump(answer, answers)
    answers.flush()


if __name__ == "__main__":
    serve()
