"""Where the windows of TFLite's convolutions and pools lie, for `SAME` and `VALID` padding."""

from collections.abc import Mapping
from typing import Any

from opscope_engine.errors import InvalidError
from opscope_engine.ops.windows import same_pads


def is_same(attrs: Mapping[str, Any]) -> bool:
    if attrs["padding"] not in ("SAME", "VALID"):
        raise InvalidError(f"padding must be 'SAME' or 'VALID', not {attrs['padding']!r}")
    return bool(attrs["padding"] == "SAME")


def onnx_window(attrs: Mapping[str, Any], axes: str = "hw") -> dict[str, Any]:
    """The attributes of ONNX's op. Its `SAME_UPPER` is TFLite's `SAME`: an odd padding has its extra at the end."""
    return {
        "auto_pad": "SAME_UPPER" if is_same(attrs) else "VALID",
        "strides": tuple(attrs[f"stride_{axis}"] for axis in axes),
        "dilations": tuple(attrs.get(f"dilation_{axis}_factor", 1) for axis in axes),
    }


def paddings(same: bool, size: int, kernel: int, stride: int, dilation: int = 1) -> tuple[int, int]:
    """What is added before and after one axis of the input; for a transposed convolution, `size` is the output's."""
    return same_pads(size, kernel, stride, dilation) if same else (0, 0)
