"""How large a net's int64 values can get. MNN holds them as int32, and overflows without a word."""

import math

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.builder import Builder
from opscope_engine.formats.lowering.operands import FAR

_GROWING = ("Add", "Sub", "Sum", "Mul", "Pow", "ReduceSum", "ReduceProd")
_FROM_FIRST = """Abs Cast Ceil Expand Flatten Floor Gather Identity Neg ReduceMax ReduceMean ReduceMin Reshape Round
    Slice Split Squeeze Tile Transpose Unsqueeze"""
_BOUNDING = ("Slice", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
"""To these, the end of int32 is as good as any number beyond it."""


class Magnitudes:
    """Follows the nodes in order. A size counts as 1, since MNN has no tensor whose sizes multiply beyond int32."""

    def __init__(self) -> None:
        self._largest: dict[str, float] = {}

    def follow(self, b: Builder) -> None:
        """Refuses the builder's node if it reads or may give an int64 that int32 cannot hold."""
        for values in (*map(b.known, range(len(b.inputs))), b.attrs.get("value")):
            if isinstance(values, np.ndarray) and values.dtype == np.int64 and b.op not in _BOUNDING:
                is_too_high, is_too_low = values.max(initial=0) > FAR, values.min(initial=0) < -FAR - 1
                b.require(
                    not (is_too_high and b.op != "Min") and not (is_too_low and b.op != "Max"), "constant beyond int32"
                )
        largest = self._result(b)
        if b.op in _GROWING and b.values[b.y].dtype == np.int64 and largest > FAR:
            raise FormatError(
                "its result may lie beyond int32, in which MNN computes. If it cannot, cast its inputs to int32"
            )
        self._largest |= dict.fromkeys(b.outputs, largest)

    def _of(self, b: Builder, position: int) -> float:
        if (values := b.known(position)) is not None:
            return max(float(values.max(initial=0)), -float(values.min(initial=0)))
        name = b.inputs[position]
        dtype = b.dtype(name)
        limit = 1 if dtype.kind == "b" else min(np.iinfo(dtype).max, FAR) if dtype.kind in "iu" else math.inf
        return min(self._largest.get(name, math.inf), limit)

    def _result(self, b: Builder) -> float:
        def inputs() -> list[float]:
            return [self._of(b, at) for at, name in enumerate(b.inputs) if name]

        def count(name: str) -> int:
            return math.prod(size for size in b.values[name].shape or () if isinstance(size, int)) or 1

        with np.errstate(over="ignore"):
            match b.op:
                case "Shape":
                    return 1
                case "ArgMax" | "ArgMin":
                    return count(b.x) / count(b.y)
                case "Add" | "Sub" | "Sum":
                    return sum(inputs())
                case "Mul":
                    return math.prod(inputs())
                case "Div" if b.dtype().kind != "f":
                    return self._of(b, 0)
                case "Pow":
                    return float(np.power(self._of(b, 0), self._of(b, 1)))
                case "ReduceSum":
                    return self._of(b, 0) * count(b.x) / count(b.y)
                case "ReduceProd":
                    return float(np.power(self._of(b, 0), count(b.x) / count(b.y)))
                case "Concat" | "Where":
                    return max(inputs())
                case "Max" | "Min":
                    return min(max(inputs()), FAR) if b.dtype().kind != "f" else max(inputs())
                case "ConstantOfShape":
                    return float(np.abs(b.attrs.get("value", 0)).max())
        return self._of(b, 0) if b.op in _FROM_FIRST.split() else math.inf
