"""Reading a call's inputs and attributes, with the checks that many rules share.

A check refuses only what is certainly wrong, so an unknown rank or a symbolic size passes.
"""

from collections.abc import Iterable, Sequence

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import MAX_RANK, Dim, Shape, shape_text


def operand(call: Call, position: int) -> Value:
    """An input. Nothing is known of one that is left out."""
    return call.input(position) or Value()


def described(call: Call, position: int) -> str:
    """An input as messages show it: `'image' [1, 3, 8, 8]`."""
    return f"{call.input_names[position]!r} {shape_text(operand(call, position).shape)}"


def differ(a: Dim, b: Dim) -> bool:
    return isinstance(a, int) and isinstance(b, int) and a != b


def better(*sizes: Dim) -> Dim:
    """The most telling of several sizes that must be equal."""
    return min(sizes, key=lambda size: (size is None, not isinstance(size, int), len(str(size))))


def fits(shape: Shape | None, expected: Shape) -> bool:
    return shape is None or (len(shape) == len(expected) and not any(map(differ, shape, expected)))


def ranked(call: Call, position: int, rank: int, layout: str) -> Shape:
    """The shape of an input that must have this rank."""
    shape = operand(call, position).shape
    if shape is not None and len(shape) != rank:
        raise ShapeError(f"input {described(call, position)} must have rank {rank}: {layout}")
    return (None,) * rank if shape is None else shape


def at_least_rank(call: Call, position: int, rank: int) -> Shape | None:
    shape = operand(call, position).shape
    if shape is not None and len(shape) < rank:
        raise ShapeError(f"input {described(call, position)} must have rank {rank} or more")
    return shape


def expect_shape(call: Call, position: int, expected: Shape, why: str) -> None:
    if not fits(operand(call, position).shape, expected):
        raise ShapeError(f"input {described(call, position)} must have the shape {shape_text(expected)}: {why}")


def is_single(shape: Shape | None) -> bool:
    """Whether it may be a scalar. Runtimes take `[1]` for one too."""
    return fits(shape, ()) or fits(shape, (1,))


def expect_single(call: Call, *positions: int) -> None:
    for position in positions:
        if not is_single(operand(call, position).shape):
            raise ShapeError(f"input {described(call, position)} must be a scalar")


def scalar(call: Call, position: int) -> Dim:
    """The value of a one-element input, where it is known."""
    expect_single(call, position)
    data = operand(call, position).data
    return None if data is None else data.item()


def entries(call: Call, position: int) -> Shape | None:
    """The values of a 1-D input, with `None` for each unknown one. It is `None` if even their number is unknown."""
    value = operand(call, position)
    if value.shape is not None and len(value.shape) > 1:
        raise ShapeError(f"input {described(call, position)} must be a 1-D list")
    if value.data is not None:
        return tuple(value.data.reshape(-1).tolist())
    length = None if value.shape is None else dims.product(value.shape)
    return (None,) * length if isinstance(length, int) and length <= 2 * MAX_RANK else None


def numbers(values: Sequence[Dim] | None) -> tuple[int, ...] | None:
    """The values, if every one is a number."""
    if values is None:
        return None
    known = tuple(value for value in values if isinstance(value, int))
    return known if len(known) == len(values) else None


def listed(call: Call, name: str, position: int) -> Shape | None:
    """A list that older opsets give as an attribute, and newer ones as an input. It is empty when left out."""
    return entries(call, position) if call.input(position) else call.attrs.get(name, ())


def sizes_in(call: Call, position: int) -> Shape | None:
    """The shape that an input holds."""
    sizes = entries(call, position)
    if any(isinstance(size, int) and size < 0 for size in sizes or ()):
        raise InvalidError(f"input {call.input_names[position]!r} holds a negative size: {shape_text(sizes)}")
    return sizes


def axis_of(axis: int, rank: int, name: str = "axis") -> int:
    if not -rank <= axis < rank:
        raise InvalidError(f"{name} {axis} is out of range for rank {rank}")
    return axis % rank


def axes_of(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    resolved = tuple(axis_of(axis, rank) for axis in axes)
    if len(set(resolved)) != len(resolved):
        raise InvalidError(f"axes {list(axes)} name an axis twice")
    return resolved


def choice(call: Call, name: str, *allowed: str | int) -> None:
    """Check an attribute that takes one of a few values, if the call has it."""
    if name in call.attrs and call.attrs[name] not in allowed:
        raise InvalidError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {call.attrs[name]!r}")


def positive(call: Call, name: str) -> int:
    if call.attrs.get(name, 0) < 1:
        raise InvalidError(f"{name} must be at least 1, not {call.attrs.get(name, 'left out')}")
    return call.attrs[name]


def with_size(shape: Shape, axis: int, size: Dim) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def unknown_sizes(shape: Shape | None) -> Shape | None:
    return None if shape is None else (None,) * len(shape)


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
