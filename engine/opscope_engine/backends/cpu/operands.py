"""What binders ask of a call: whether its types suit our kernels, and its shapes and settings as plain numbers."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.elementwise.halves import HALVES, recast
from opscope_engine.backends.cpu.layouts import Ints
from opscope_engine.backends.cpu.registry import Binder, kernel
from opscope_engine.backends.protocol import Kernel, is_traceable, named, traceable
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


def widened_value(value: Value) -> Value:
    if not _is_half(value):
        return value
    return Value(value.shape, FLOAT32, None if value.data is None else value.data.astype(FLOAT32))


def through_float32(binder: Binder, packs_weights: bool = False) -> Binder:
    """The binder sees float16 and bfloat16 as float32, and its results are rounded.

    One that `packs_weights` gets the constants after its first input as they are, which saves a wide copy of each.
    """

    def bind(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
        if not any(map(_is_half, call.inputs + outputs)):
            return binder(call, outputs, context)
        values = tuple(
            value if value is None or (packs_weights and at and value.data is not None) else widened_value(value)
            for at, value in enumerate(call.inputs)
        )
        wide = binder(dataclasses.replace(call, inputs=values), tuple(map(widened_value, outputs)), context)
        changed = [(at, value.data) for at, value in enumerate(values) if value and value is not call.inputs[at]]
        halves = [value.dtype if _is_half(value) else None for value in outputs]

        def run(*inputs: Array) -> Array | Sequence[Array | None] | None:
            arrays = list(inputs)
            for at, constant in changed:
                arrays[at] = recast(context, inputs[at], FLOAT32) if constant is None else constant
            given = wide(*arrays)
            pairs = zip(given if isinstance(given, tuple | list) else [np.asarray(given)], halves, strict=False)
            results = [y if y is None or half is None else recast(context, y, half) for y, half in pairs]
            return results[0] if len(outputs) == 1 else results

        return named(getattr(wide, "kernel_name", call.op), traceable(run) if is_traceable(wide) else run)

    return bind


def numeric(*ops: str, when: Callable[[Call], bool] = lambda call: True) -> Callable[[Binder], Binder]:
    """Register a binder for the plain types. It sees float16 and bfloat16 as float32, and the result is rounded."""

    def register(binder: Binder) -> Binder:
        kernel(*ops, when=lambda call: is_plain(call) and when(call))(through_float32(binder))
        return binder

    return register
