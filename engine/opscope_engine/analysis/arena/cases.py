"""One case of an arena: its inputs, their values, and how they lie in memory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.memory import check_fits
from opscope_engine.tensors import Array, DType, as_array, frozen_copy, shape_text

Input: TypeAlias = tuple[int, ...] | Array | None
"""A shape to fill with seeded values, an array to take as it is, or `None` for an input that is left out."""

Filler: TypeAlias = Callable[[np.random.Generator, tuple[int, ...], DType], Any]

LAYOUTS = ("dense", "channels_last", "reversed")


@dataclass(frozen=True, eq=False)
class Case:
    """`dtype` is that of the inputs given by shape. `layout` is how those that are fed lie in memory."""

    inputs: tuple[Input, ...]
    dtype: DType
    attrs: Mapping[str, Any]
    layout: str

    def __repr__(self) -> str:
        return ", ".join(filter(None, [inputs_text(self), variant_text(self)]))


def inputs_text(case: Case) -> str:
    def text(given: Input) -> str:
        if given is None or isinstance(given, tuple):
            return "–" if given is None else shape_text(given)
        return f"={given.tolist()}" if given.size <= 6 and given.dtype.kind in "biu" else shape_text(given.shape)

    return " ".join(map(text, case.inputs)) or "no inputs"


def variant_text(case: Case) -> str:
    attrs = [f"{name}={value!r}" for name, value in case.attrs.items()]
    return ", ".join([case.dtype.name, *attrs, *[case.layout] * (case.layout != "dense")])


def checked_inputs(entry: Any) -> tuple[Input, ...]:
    """An entry of the grid: one input, or a sequence with one for each. `()` is a scalar's shape, and `[]` no input."""
    if isinstance(entry, np.ndarray) or (_is_shape(entry) and entry != []):
        entry = [entry]
    if not isinstance(entry, Sequence) or isinstance(entry, str):
        raise InvalidError(
            f"an entry of shapes is a shape, or a list with a shape or array for each input, not {entry!r}"
        )
    return tuple(map(_checked_input, entry))


def _is_shape(given: Any) -> bool:
    return isinstance(given, tuple | list) and all(type(size) is int or isinstance(size, np.int_) for size in given)


def _checked_input(given: Any) -> Input:
    if given is None:
        return None
    if not _is_shape(given):
        return frozen_copy(as_array(given))
    if any(isinstance(size, Integral) and size < 0 for size in given):
        raise InvalidError(f"the shape {given!r} has a negative size. For an input with these values, give an array.")
    return tuple(map(int, given))


def arrays_of(case: Case, seed: int, fill: Filler) -> list[Array | None]:
    """A case's values depend on the seed and its shapes alone, not on the other cases."""

    def made(position: int, shape: tuple[int, ...]) -> Array:
        check_fits(f"input {position}", shape, case.dtype)
        array = np.asarray(fill(np.random.default_rng([seed, position, *shape]), shape, case.dtype))
        if array.shape != shape:
            raise InvalidError(f"data= was asked for the shape {shape_text(shape)}, and gave {shape_text(array.shape)}")
        return frozen_copy(array.astype(case.dtype))

    return [made(at, given) if isinstance(given, tuple) else given for at, given in enumerate(case.inputs)]


def seeded_values(generator: np.random.Generator, shape: tuple[int, ...], dtype: DType) -> Array:
    """Floats from −1 to 1, and integers from −100 to 100 as far as the dtype goes."""
    if dtype.kind in "biu":
        return generator.integers(-100 * (dtype.kind == "i"), 1 if dtype.kind == "b" else 100, shape, endpoint=True)
    return generator.uniform(-1, 1, shape)


def laid_out(array: Array, layout: str) -> Array:
    """The same values as a strided view, as an earlier op may leave them."""
    if layout == "channels_last" and array.ndim > 1:
        axis = 1 if array.ndim > 2 else 0
        array = np.moveaxis(np.moveaxis(array, axis, -1).copy(), -1, axis)
    elif layout == "reversed" and array.ndim:
        array = array[..., ::-1].repeat(2, axis=-1)[..., ::-2]
    array.flags.writeable = False
    return array
