"""TFLite Micro's offline memory plan: an entry of the metadata that gives each tensor its place in the arena."""

import math
from collections.abc import Sequence

import numpy as np

from opscope_engine.formats.tflite.tensors import Fields, dtype_of
from opscope_engine.tensors import Array

_NAME = "OfflineMemoryAllocation"
_HEADER_WORDS = 3


def is_outdated_plan(entry: Fields, graphs: Sequence[Fields]) -> bool:
    """TFLite Micro refuses a plan for another number of tensors, and lets those that overlap spoil each other."""
    if entry.get("name") != _NAME:
        return False
    offsets = np.frombuffer(entry["buffer"], "<i4", len(entry["buffer"]) // 4)[_HEADER_WORDS:]
    ends = np.cumsum([len(graph["tensors"]) for graph in graphs])
    return len(offsets) != ends[-1] or any(map(_overlaps, graphs, np.split(offsets, ends[:-1])))


def _overlaps(graph: Fields, offsets: Array) -> bool:
    operators = ([*operator.get("inputs", ()), *operator.get("outputs", ())] for operator in graph["operators"])
    first: dict[int, int] = {}
    last: dict[int, int] = {}
    for turn, used in enumerate([graph.get("inputs", ()), *operators, graph.get("outputs", ())]):
        for index in used:
            first.setdefault(index, turn)
            last[index] = turn
    spans = [
        (int(offset), int(offset) + math.prod(tensor.get("shape", ())) * dtype.itemsize, first[index], last[index])
        for index, (tensor, offset) in enumerate(zip(graph["tensors"], offsets, strict=True))
        if offset >= 0 and index in first and (dtype := dtype_of(tensor)) is not None
    ]
    return any(
        start < other_end and other_start < end and born <= other_dead and other_born <= dead
        for at, (start, end, born, dead) in enumerate(spans)
        for other_start, other_end, other_born, other_dead in spans[:at]
    )
