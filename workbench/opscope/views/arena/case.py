"""An opened case, as the browser shows it: a window of each tensor, placed on the worst element."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opscope_engine.analysis.arena.arena import Result
from opscope_engine.analysis.arena.verdict import differences
from opscope_engine.tensors import Array, TensorInfo

ROWS, COLUMNS = 6, 8


def figures_of(result: Result) -> dict[str, Any]:
    is_timed = not math.isnan(result.seconds)
    return {
        "title": repr(result.case),
        "outcome": result.outcome,
        "message": result.message,
        "error": None if math.isnan(result.error) else f"{result.error:.3g}",
        "seconds": [result.seconds, result.baseline_seconds] if is_timed else None,
    }


def windows_of(result: Result, tolerance: float) -> list[dict[str, Any]]:
    """The inputs, and then each output as the kernel and the baseline give it."""
    outputs = []
    worst_of_shape: dict[tuple[int, ...], int] = {}
    for at in range(max(len(result.got), len(result.right))):
        sides = {"Kernel": result.got[at : at + 1], "Baseline": result.right[at : at + 1]}
        arrays = {side: found[0] for side, found in sides.items() if found}
        wrong, worst = _faults(list(arrays.values()), tolerance)
        if wrong is not None and wrong.any():
            worst_of_shape.setdefault(wrong.shape, worst)
        suffix = f", output {at}" * (max(len(result.got), len(result.right)) > 1)
        outputs += [_window(side + suffix, side.lower(), array, worst, wrong) for side, array in arrays.items()]
    inputs = [
        _window(f"Input {at}", "input", array, worst_of_shape.get(array.shape, 0), None)
        for at, array in enumerate(result.inputs)
        if array is not None
    ]
    return inputs + outputs


def _faults(pair: Sequence[Array], tolerance: float) -> tuple[Array | None, int]:
    """Which elements are wrong, and the flat index of the worst, if the two can be compared."""
    if len(pair) < 2 or (pair[0].shape, pair[0].dtype) != (pair[1].shape, pair[1].dtype) or not pair[0].size:
        return None, 0
    errors = differences(*pair)
    return np.asarray(errors > tolerance), int(errors.argmax())


def _window(name: str, role: str, array: Array, centre: int, wrong: Array | None) -> dict[str, Any]:
    """The last axis runs across, and all others down."""
    *down, width = array.shape or (1,)
    rows = _around(centre // width, math.prod(down), ROWS) if array.size else range(0)
    columns = _around(centre % width, width, COLUMNS) if array.size else range(0)

    def row_of(row: int) -> dict[str, Any]:
        places = [row * width + column for column in columns]
        marks = [wrong is not None and bool(wrong.flat[place]) for place in places]
        return {
            "index": ", ".join(map(str, np.unravel_index(row, down))) if down else "",
            "values": [_value_text(array.flat[place], mark) for place, mark in zip(places, marks, strict=True)],
            "wrong": marks,
        }

    part = f", {len(rows) * len(columns)} of {array.size:,} shown" * (len(rows) * len(columns) < array.size)
    about = f"{TensorInfo(array.shape, array.dtype)}{part}"
    return {"name": name, "role": role, "about": about, "columns": list(columns), "rows": list(map(row_of, rows))}


def _around(index: int, size: int, count: int) -> range:
    start = max(0, min(index - count // 2, size - count))
    return range(start, min(size, start + count))


def _value_text(value: Any, in_full: bool) -> str:
    """A wrong value may differ only in its last digit."""
    return f"{value:.4g}" if isinstance(value, np.inexact) and not in_full else str(value)[:40]
