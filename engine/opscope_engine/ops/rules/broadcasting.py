"""NumPy's broadcasting, on shapes that may be symbolic."""

from collections.abc import Iterable

from opscope_engine.errors import ShapeError
from opscope_engine.ops import dims
from opscope_engine.ops.call import Call
from opscope_engine.ops.rules.operands import better, described, differ, operand
from opscope_engine.tensors import Dim, Shape, shape_text


def broadcast(call: Call, shapes: Iterable[Shape | None], subject: str | None = None) -> Shape | None:
    """The shape that all of `shapes` stretch to. `subject` names them in an error, if not the call's inputs."""
    shapes = list(shapes)
    known = [shape for shape in shapes if shape is not None]
    rank = max(map(len, known), default=0)
    result: list[Dim] = [1] * rank
    for shape in known:
        for axis, size in enumerate(shape, rank - len(shape)):
            if differ(size, result[axis]) and 1 not in (size, result[axis]):
                given = [described(call, position) for position, value in enumerate(call.inputs) if value]
                subject = subject or f"inputs {' and '.join(given)}"
                raise ShapeError(f"{subject} do not broadcast: sizes {result[axis]} and {size} meet, and neither is 1")
            result[axis] = _stretched(result[axis], size)
    return tuple(result) if len(known) == len(shapes) else None


def _stretched(a: Dim, b: Dim) -> Dim:
    if a == 1 or a == b:
        return b
    if b == 1:
        return a
    fixed = [size for size in (a, b) if dims.never_one(size)]
    return better(*fixed) if fixed else dims.maximum(a, b)


def expect_stretches(call: Call, position: int, target: Shape | None) -> None:
    """Check that an input broadcasts to `target`, and leaves it as it is."""
    shape = operand(call, position).shape
    if shape is None or target is None:
        return
    pairs = zip(reversed(shape), reversed(target), strict=False)
    if len(shape) > len(target) or any(size != 1 and differ(size, wanted) for size, wanted in pairs):
        raise ShapeError(f"input {described(call, position)} does not broadcast to {shape_text(target)}")
