"""ONNX Runtime's profile: a JSON list of trace events, each written when it ends, with times in microseconds."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from opscope_engine.analysis.profiles.placement import Kernel, checked_seconds
from opscope_engine.errors import FormatError

_SUFFIX = "_kernel_time"
_CONTROL_FLOW = ("If", "Loop", "Scan", "SequenceMap", "BeamSearch", "GreedySearch", "Sampling")


def read_kernels(text: str, label: str) -> list[Kernel]:
    """In the order of the run. Times are medians over the runs, without the first if there are more."""
    try:
        events = json.loads(text)
    except json.JSONDecodeError as error:
        raise FormatError(
            f"{label} is cut off or damaged at line {error.lineno:,}, column {error.colno:,}. "
            "ONNX Runtime finishes a profile in end_profiling(): copy the file after that"
        ) from None
    except (RecursionError, ValueError):
        raise FormatError(f"{label} is JSON, but no profile of ONNX Runtime") from None
    try:
        runs = list(_runs(events["traceEvents"] if isinstance(events, dict) else events))
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise FormatError(f"{label} is JSON, but its entries are not the events of ONNX Runtime's profile") from None
    if not runs:
        raise FormatError(f"{label} holds no run of ONNX Runtime. Set enable_profiling, and run before end_profiling()")
    runs = runs[1:] or runs
    kernels: dict[tuple[str, int], Kernel] = {}
    times: dict[tuple[str, int], list[float]] = defaultdict(lambda: [0.0] * len(runs))
    for number, run in enumerate(runs):
        for kernel in run:
            kernels.setdefault((kernel.name, kernel.index), kernel)
            times[kernel.name, kernel.index][number] += kernel.seconds
    for key, kernel in kernels.items():
        kernel.seconds = statistics.median(times[key])
    return list(kernels.values())


def _runs(events: Any) -> Iterator[list[Kernel]]:
    started: list[tuple[float, Kernel]] = []
    for event in events:
        if event.get("name") == "model_run" and started:
            yield [kernel for _, kernel in started]
            started = []
        elif event.get("cat") == "Node" and event["name"].endswith(_SUFFIX):
            start, kernel = float(event["ts"]), _kernel(event)
            # The time of a node with a subgraph holds that of the kernels inside.
            while kernel.op in _CONTROL_FLOW and started and started[-1][0] >= start:
                started.pop()
            started.append((start, kernel))


def _kernel(event: Any) -> Kernel:
    details = event["args"]

    def shapes(key: str) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(map(int, shape)) for typed in details.get(key, ()) for shape in typed.values())

    return Kernel(
        event["name"].removesuffix(_SUFFIX),
        str(details["op_name"]),
        checked_seconds(event["dur"], 1e6),
        details.get("provider", "CPU").removesuffix("ExecutionProvider"),
        int(details.get("node_index", details.get("graph_index", -1))),
        shapes("input_type_shape"),
        shapes("output_type_shape"),
    )
