"""Raw addresses, so that one compiled loop serves arrays of every rank and layout, read-only or not."""

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from opscope_engine.tensors import Array

_HEADER = object.__basicsize__
_word_at = ctypes.c_ssize_t.from_address


def address(array: Array) -> int:
    """Where the first element lies. The caller keeps the array alive for as long as it uses the address."""
    # NumPy's ABI puts the data pointer right after the object header. `array.ctypes.data` takes five times as long.
    return _word_at(id(array) + _HEADER).value


def entry_point(function: Any, *argument_types: Any) -> int:
    """Compile a `@jit` function that returns nothing, and give the address at which `call_at` can call it."""
    compiled = function.get_compile_result(types.none(*argument_types))
    return int(types.CompileResultWAP(compiled).__wrapper_address__())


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
def shifted(typing: Any, pointer: Any, size: Any) -> tuple[Any, Callable[..., Any]]:
    """The pointer `size` bytes further on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        moved = builder.gep(builder.bitcast(values[0], cgutils.voidptr_t), [values[1]])
        return builder.bitcast(moved, values[0].type)

    return pointer(pointer, types.intp), generate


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
