"""A declaration: an op's signature, with the checks that follow from it, and its shape rule."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from opscope_engine.containers import is_container, is_sequence
from opscope_engine.errors import InvalidError, OpscopeError, ShapeError, UnsupportedError
from opscope_engine.ops import attributes
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import MAX_RANK, DType, dtype_text, shape_text

ShapeRule: TypeAlias = Callable[[Call], Value | Sequence[Value]]
"""Checks a call and gives its outputs. It may leave out a dtype that the signature decides."""

FlopRule: TypeAlias = Callable[[Call, Sequence[Value]], int]

OTHER = "Other"
"""The family of a user's op, and of one that came with a newer `onnx` package than our rules."""

FAMILIES = (
    *("UnaryOp", "BinaryOp", "Convolution", "MatMul", "Pooling", "Reduction", "Normalization", "Shape", "Movement"),
    *("Signal", "Source", "Recurrent", "Quantization", "Control", "Detection", OTHER),
)
"""An op's family is `OperatorInfo.type`, and decides the colour of its nodes."""

_MAX_ELEMENTS = 2**59  # so that a size in bytes fits 64 bits, whatever the dtype


@dataclass(frozen=True)
class Slot:
    """An input or output. Slots with one `type_name` have one dtype, unless they are `mixed`."""

    name: str
    type_name: str
    optional: bool = False
    variadic: bool = False
    dtypes: tuple[DType, ...] = ()
    mixed: bool = False
    minimum: int = 1
    """The fewest tensors that a variadic slot takes."""


@dataclass(frozen=True, eq=False)
class Declaration:
    """What an op means at one opset."""

    op: str
    family: str
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    attributes: Mapping[str, Attribute]
    shape_rule: ShapeRule
    flop_rule: FlopRule | None = None
    reads: frozenset[int] = frozenset()
    """Positions of the small inputs whose contents decide the outputs' shapes, or whether the call is valid."""
    random: bool = False
    help: str = ""
    expand: Callable[..., Any] | None = None
    """For another format's op, the function that writes it in core ops: see `expansion`."""

    def __post_init__(self) -> None:
        if self.family not in FAMILIES:
            raise ValueError(f"the family of {self.op} must be one of {', '.join(FAMILIES)}, not {self.family!r}")

    def coerce(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        """A user's keyword values in canonical form, without defaults."""
        return attributes.coerce(self.attributes, attrs)

    def complete(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        """Canonical attributes, checked and with the defaults filled in."""
        return attributes.complete(self.attributes, attrs)

    def infer(self, call: Call) -> tuple[Value, ...]:
        """Check the call, and give a value for each entry of `call.wanted`."""
        _check_count("input", self.inputs, [value is not None for value in call.inputs])
        _check_count("output", self.outputs, [True] * len(call.wanted))
        bound = _bind_dtypes(self.inputs, call)
        try:
            result = self.shape_rule(call)
        except OpscopeError:
            raise
        except Exception as error:
            # A call that trips a rule has not been shown to be safe, so it must not reach a kernel.
            raise UnsupportedError(
                f"its shape rule failed with {type(error).__name__}: {error}. That is a bug in the rule, "
                "and the model may well be valid"
            ) from error
        values = [result] if isinstance(result, Value) else list(result)
        values += [Value()] * (len(call.wanted) - len(values))
        return tuple(
            _finished(_slot_at(self.outputs, position), values[position], bound) for position in range(len(call.wanted))
        )

    def flops(self, call: Call, outputs: Sequence[Value]) -> int:
        """The arithmetic of a checked call, 2 for a multiply-add. It is 0 for movement, and for unknown shapes."""
        return self.flop_rule(call, outputs) if self.flop_rule else 0


def literal_dtype(declaration: Declaration, position: int, known: Sequence[Value | None]) -> DType | None:
    """The dtype that the op asks of a Python number in this slot: its siblings', or the only one allowed."""
    if not declaration.inputs:
        return None
    slot = _slot_at(declaration.inputs, position)
    for index, value in enumerate(known):
        if value and value.dtype is not None and _slot_at(declaration.inputs, index).type_name == slot.type_name:
            return value.dtype
    return slot.dtypes[0] if len(slot.dtypes) == 1 else None


def _slot_at(slots: tuple[Slot, ...], position: int) -> Slot:
    return slots[min(position, len(slots) - 1)]


def _check_count(side: str, slots: tuple[Slot, ...], given: list[bool]) -> None:
    variadic = bool(slots) and slots[-1].variadic
    if len(given) > len(slots) and not variadic:
        names = f" ({', '.join(slot.name for slot in slots)})" if slots else ""
        plural = "" if len(slots) == 1 else "s"
        raise InvalidError(f"at this opset it has at most {len(slots)} {side}{plural}{names}, but {len(given)} given")
    least = len(slots) - 1 + slots[-1].minimum if variadic else len(slots)
    for position in range(max(least, len(given))):
        slot = _slot_at(slots, position)
        if not slot.optional and not (position < len(given) and given[position]):
            raise InvalidError(f"{side} {position} ({slot.name}) is required, but is missing")


def _bind_dtypes(slots: tuple[Slot, ...], call: Call) -> dict[str, DType]:
    """The dtype that each type name stands for in this call."""
    bound: dict[str, DType] = {}
    bound_by: dict[str, str] = {}
    for position, value in enumerate(call.inputs):
        if value is None or value.dtype is None:
            continue
        slot = _slot_at(slots, position)
        name = call.input_names[position] if position < len(call.input_names) else slot.name
        if slot.dtypes and value.dtype not in slot.dtypes:
            can_cast = not (is_container(value.dtype) or is_container(slot.dtypes[0]))
            raise ShapeError(
                f"input {name!r} is {dtype_text(value.dtype)}, but at opset {call.opset} {slot.name} "
                f"must be {_dtypes_text(slot)}.{' Cast it first.' * can_cast}"
            )
        if slot.mixed:
            continue
        first = bound_by.setdefault(slot.type_name, name)
        if bound.setdefault(slot.type_name, value.dtype) != value.dtype:
            raise ShapeError(
                f"input {first!r} is {dtype_text(bound[slot.type_name])} and input {name!r} is "
                f"{dtype_text(value.dtype)}, but they must have one dtype. Cast one of them."
            )
    return bound


def _dtypes_text(slot: Slot) -> str:
    names = ["string" if dtype.kind == "O" else dtype.name for dtype in slot.dtypes if not is_container(dtype)]
    *others, last = names + ["a sequence"] * any(map(is_sequence, slot.dtypes))
    return f"{', '.join(others)} or {last}" if others else last


def _finished(slot: Slot, value: Value, bound: Mapping[str, DType]) -> Value:
    if value.dtype is None:
        if not slot.mixed:
            value = replace(value, dtype=slot.dtypes[0] if len(slot.dtypes) == 1 else bound.get(slot.type_name))
    elif slot.dtypes and value.dtype not in slot.dtypes:
        raise ShapeError(f"output {slot.name} would be {dtype_text(value.dtype)}, but must be {_dtypes_text(slot)}")
    elements = 1
    for size in value.shape or ():
        if isinstance(size, int):
            if size < 0:
                raise ShapeError(f"output {slot.name} would have the negative shape {shape_text(value.shape)}")
            elements *= max(size, 1)
    if elements > _MAX_ELEMENTS or len(value.shape or ()) > MAX_RANK:
        raise UnsupportedError(f"output {slot.name} would be too large for an array: {shape_text(value.shape)}")
    return value
