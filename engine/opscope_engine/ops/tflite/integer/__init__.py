"""TFLite's ops on quantised tensors, with the arithmetic of LiteRT's reference kernels."""

from collections.abc import Callable, Sequence
from typing import Any

from opscope_engine.errors import UnsupportedError


def quantised_expansion(g: Any, inputs: Sequence[Any]) -> Callable[..., Any] | None:
    """The expansion to use for `g.op` on these inputs, or `None` where the float one applies."""
    if any(x is not None and x.quantization is not None and x.dtype in ("int8", "uint8", "int16") for x in inputs):
        raise UnsupportedError(f"{g.op} is not implemented for quantised tensors")
    return None
