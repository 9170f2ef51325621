"""Raw addresses, so that one compiled loop serves arrays of every rank and layout, read-only or not."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from opscope_engine.tensors import Array

Address: TypeAlias = Any
"""A field of a plan that is given as an array or a `Record`, and that compiled code sees as an integer."""

WORD = 8
HEADER = object.__basicsize__
_word_at = ctypes.c_ssize_t.from_address


def address(array: Array) -> int:
    """Where the first element lies. The caller keeps the array alive for as long as it uses the address."""
    # NumPy's ABI puts the data pointer right after the object header. `array.ctypes.data` takes five times as long.
    return _word_at(id(array) + HEADER).value


class Record:
    """A named tuple of integers and addresses, laid out for `read`. It keeps alive what it points to."""

    def __init__(self, fields: Sequence[Any]) -> None:
        self._fields = fields
        self._words = np.array([_as_word(field) for field in fields], np.int64)
        self.address = address(self._words)


def _as_word(field: Any) -> int:
    if isinstance(field, np.ndarray):
        return address(field)
    return field.address if isinstance(field, Record) else int(field)


def _word_pointer(builder: Any, start: Any, index: Any) -> Any:
    return builder.gep(builder.inttoptr(start, ir.IntType(64).as_pointer()), [index])


@intrinsic
def read(typing: Any, layout: Any, start: Any, index: Any) -> tuple[Any, Callable[..., Any]]:
    """Row `index` of a table of int64, as an instance of the named tuple `layout`. A `Record` is one such row."""
    count = len(layout.instance_class._fields)
    row = types.NamedUniTuple(types.intp, count, layout.instance_class)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        number = values[2].type
        first = _word_pointer(builder, values[1], builder.mul(values[2], number(count)))
        return cgutils.pack_array(builder, [builder.load(builder.gep(first, [number(at)])) for at in range(count)])

    return row(layout, types.intp, types.intp), generate


@intrinsic
def words(typing: Any, start: Any) -> tuple[Any, Callable[..., Any]]:
    """An address as a pointer to int64."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _word_pointer(builder, values[0], values[0].type(0))

    return types.CPointer(types.intp)(types.intp), generate


@intrinsic
def elements(typing: Any, dtype: Any, start: Any) -> tuple[Any, Callable[..., Any]]:
    """An address as a pointer to elements of `dtype`, or to those of a tile of that kind."""
    pointer = types.CPointer(dtype.dtype.typeof("tile").dtype if isinstance(dtype.dtype, types.Record) else dtype.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[1], context.get_value_type(pointer))

    return pointer(dtype, types.intp), generate


@intrinsic
def call_at(typing: Any, entry: Any, arguments: Any) -> tuple[Any, Callable[..., Any]]:
    """Call an `entry_point` with a tuple of machine words: integers and addresses."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = cgutils.unpack_tuple(builder, values[1])
        prototype = ir.FunctionType(cgutils.voidptr_t, [word.type for word in words])
        builder.call(builder.inttoptr(values[0], prototype.as_pointer()), words)
        return context.get_dummy_value()

    return types.none(types.intp, types.UniTuple(types.intp, len(arguments))), generate


@intrinsic
def pointer_to(typing: Any, array: Any, index: Any) -> tuple[Any, Callable[..., Any]]:
    """A pointer to element `index` of a C-ordered array, counted flat.

    Unlike an array it takes no negative indices, and the test for those can keep a loop from being vectorised.
    It does not keep the array alive, so the array should be an argument of the kernel.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])

    return types.CPointer(array.dtype)(array, types.intp), generate


@intrinsic
def ahead(typing: Any, pointer: Any, count: Any) -> tuple[Any, Callable[..., Any]]:
    """The pointer `count` elements further on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(values[0], [values[1]])

    return pointer(pointer, types.intp), generate


@intrinsic(prefer_literal=True)
def stack_space(typing: Any, model: Any, count: Any) -> tuple[Any, Callable[..., Any]]:
    """Room for `count` words of 64 bits, a constant, until the calling function returns.

    It is given in the type of `model`: a pointer, or an integer for an address.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            space = builder.alloca(ir.ArrayType(ir.IntType(64), count.literal_value))
        space.align = 64
        convert = builder.ptrtoint if isinstance(model, types.Integer) else builder.bitcast
        return convert(space, values[0].type)

    return model(model, count), generate
