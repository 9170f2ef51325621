"""What binders ask of a call: whether its types suit our kernels, and its shapes and settings as plain numbers."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import cast

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.elementwise.halves import HALVES, narrow, round_to, widen
from opscope_engine.backends.cpu.layouts import Ints
from opscope_engine.backends.cpu.registry import Binder, kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType

BOOL, INT64, FLOAT32, FLOAT64 = (np.dtype(name) for name in ("bool", "int64", "float32", "float64"))

_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
FLOATS = {"float32", "float64", *HALVES}
PLAIN = {"bool", *_INTEGERS, *FLOATS}
"""The names of the dtypes that we compute in. Strings and the types of under a byte or float8 are not among them."""


def shape_of(value: Value | None) -> Ints:
    """The shape of an input or output that is present and concrete, as it is when a kernel is bound."""
    assert value is not None
    return cast(Ints, value.shape)


def dtype_of(value: Value | None) -> DType:
    assert value is not None
    return cast(DType, value.dtype)


def integers(call: Call, position: int, attribute: str) -> list[int] | None:
    """A setting that is an attribute in old opsets and an input in later ones; `None` if it is not given."""
    value = call.input(position)
    given = call.attrs.get(attribute) if value is None else value.data
    return None if given is None else [int(number) for number in np.ravel(given)]


def has_type(call: Call, position: int, names: set[str]) -> bool:
    """Whether an input is of one of these types, or absent, or not yet known."""
    value = call.input(position)
    return value is None or value.dtype is None or value.dtype.name in names


def is_plain(call: Call) -> bool:
    return all(has_type(call, position, PLAIN) for position in range(len(call.inputs)))


def _is_half(value: Value | None) -> bool:
    return value is not None and value.dtype is not None and value.dtype.name in HALVES


def _widened(value: Value) -> Value:
    if not _is_half(value):
        return value
    return Value(value.shape, FLOAT32, None if value.data is None else value.data.astype(FLOAT32))


def in_float32(call: Call, packs_weights: bool = False) -> Call:
    """The call with float32 for its float16 and bfloat16 inputs.

    A kernel that `packs_weights` takes the constants after its first input as they are, which saves a wide copy.
    """
    values = (
        value if value is None or (packs_weights and at and value.data is not None) else _widened(value)
        for at, value in enumerate(call.inputs)
    )
    return dataclasses.replace(call, inputs=tuple(values))


def with_halves(
    context: Context,
    wide: Kernel,
    inputs: Iterable[tuple[Value | None, Value | None]],
    outputs: Sequence[Value],
    is_rounded: bool,
) -> Kernel:
    """A float32 kernel between conversions. `inputs` pairs each input as it is with what `in_float32` made of it."""
    changed = [(at, taken.data) for at, (given, taken) in enumerate(inputs) if taken and taken is not given]
    halves = [value.dtype if _is_half(value) else None for value in outputs]
    if not changed and not any(map(_is_half, outputs)):
        return wide

    def stored(y: Array | None, half: DType | None) -> Array | None:
        if y is None or half is None:
            return y
        return narrow(context, y if is_rounded else round_to(context, y, half), half)

    def run(*given: Array) -> Array | Sequence[Array | None] | None:
        arrays = list(given)
        for at, constant in changed:
            arrays[at] = widen(context, given[at]) if constant is None else constant
        y = wide(*arrays)
        results = list(map(stored, y if isinstance(y, tuple | list) else [np.asarray(y)], halves))
        return results[0] if len(outputs) == 1 else results

    # With its name, and whether it is traceable.
    vars(run).update(getattr(wide, "__dict__", {}))
    return run


def _through_float32(binder: Binder) -> Binder:
    def bind(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
        if not any(map(_is_half, call.inputs + outputs)):
            return binder(call, outputs, context)
        wide = in_float32(call)
        own = binder(wide, tuple(map(_widened, outputs)), context)
        return with_halves(context, own, zip(call.inputs, wide.inputs, strict=True), outputs, is_rounded=False)

    return bind


def numeric(*ops: str, when: Callable[[Call], bool] = lambda call: True) -> Callable[[Binder], Binder]:
    """Register a binder for the plain types. It sees float16 and bfloat16 as float32, and the result is rounded."""

    def register(binder: Binder) -> Binder:
        kernel(*ops, when=lambda call: is_plain(call) and when(call))(_through_float32(binder))
        return binder

    return register
