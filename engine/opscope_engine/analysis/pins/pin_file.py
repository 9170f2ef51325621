"""Pins in an .npz file: "index" is JSON with an entry for each tensor, and "0", "1", … are their sketches' sums."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from opscope_engine.analysis.pins.sketches import Sketch
from opscope_engine.data.tensors.numpy_files import read_tensors, write_tensors
from opscope_engine.errors import FormatError
from opscope_engine.tensors import Array

_KIND = "opscope pins 1"


def write_pins(path: Path, pins: Mapping[str, Sketch]) -> None:
    entries = [[name, pin.shape, pin.dtype, pin.oddities] for name, pin in pins.items()]
    index = np.frombuffer(json.dumps({"kind": _KIND, "tensors": entries}).encode(), np.uint8)
    write_tensors(path, {"index": index} | {str(number): pin.sums for number, pin in enumerate(pins.values())})


def read_pins(path: Path) -> dict[str, Sketch]:
    arrays = read_tensors(path)
    try:
        index = json.loads(arrays["index"].tobytes())
        if index["kind"] != _KIND or not index["tensors"]:
            raise ValueError(index["kind"])
        return {
            str(name): _checked(shape, dtype, arrays[str(number)], oddities)
            for number, (name, shape, dtype, oddities) in enumerate(index["tensors"])
        }
    except (LookupError, ValueError, TypeError, OverflowError, RecursionError):
        raise FormatError(f"{str(path)!r} is damaged, or holds no pins of this version of opscope.pin") from None


def _checked(shape: list[int], dtype: str, sums: Array, oddities: int) -> Sketch:
    sizes = tuple(map(int, shape))
    size = math.prod(sizes)
    if sums.ndim != 1 or sums.dtype.kind != "f" or not min(size, 1) <= sums.size <= size or not np.isfinite(sums).all():
        raise ValueError("the sums do not fit the tensor")
    return Sketch(sizes, str(dtype), sums, int(oddities))
