"""The scales that a quantised op needs on its inputs and outputs."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from opscope_engine.errors import InvalidError
from opscope_engine.graph import Net
from opscope_engine.graph.arguments import checked_dtype
from opscope_engine.tensors import Quantization, TensorInfo


def checked_scales(given: Mapping[str, Any]) -> dict[str, TensorInfo]:
    if not isinstance(given, Mapping):
        raise InvalidError(f'quantization takes a mapping such as {{"x0": ..., "y0": ...}}, not {given!r}')
    scales = {}
    for name, value in given.items():
        if not isinstance(name, str) or not re.fullmatch(r"[xy]\d+", name):
            raise InvalidError(f'quantization names inputs "x0", "x1", ... and outputs "y0", ..., not {name!r}')
        has_dtype = name.startswith("y") and isinstance(value, tuple) and len(value) == 2
        dtype, quantization = value if has_dtype else (None, value)
        if not isinstance(quantization, Quantization):
            raise InvalidError(f"quantization[{name!r}] must be a Quantization, or for an output a dtype and one")
        scales[name] = TensorInfo(None, checked_dtype(dtype), quantization=quantization)
    return scales


def state_scales(
    net: Net, inputs: Sequence[str | None], outputs: Sequence[str], scales: Mapping[str, TensorInfo]
) -> None:
    """Raises if the net's one node cannot work with them."""
    tensors = {name: name for name in inputs if name} | {f"y{at}": name for at, name in enumerate(outputs)}
    for name, stated in sorted(scales.items()):
        if name not in tensors:
            raise InvalidError(f"quantization names {name!r}, but the case has only {', '.join(tensors)}")
        net.set_tensor(
            tensors[name], dtype=... if stated.dtype is None else stated.dtype, quantization=stated.quantization
        )
    for problem in net.problems.values():
        raise InvalidError(problem)
