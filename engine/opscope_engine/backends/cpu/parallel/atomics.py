"""Words of memory that several threads use at once."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_WORD = ir.IntType(64)


@intrinsic
def acquire(typing: Any, place: Any) -> tuple[Any, Callable[..., Any]]:
    """The word at an address. What its writer did before is then visible."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(values[0], _WORD.as_pointer()), "acquire", 8)

    return types.intp(types.intp), generate


@intrinsic
def exchange(typing: Any, place: Any, old: Any, new: Any) -> tuple[Any, Callable[..., Any]]:
    """Replace the word by `new` if it is `old`, and say whether it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], _WORD.as_pointer())
        return builder.extract_value(builder.cmpxchg(pointer, values[1], values[2], "acq_rel", "acquire"), 1)

    return types.boolean(types.intp, types.intp, types.intp), generate


@intrinsic
def advance(typing: Any, place: Any, count: Any) -> tuple[Any, Callable[..., Any]]:
    """Add to the word, and give what it was before."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", builder.inttoptr(values[0], _WORD.as_pointer()), values[1], "monotonic")

    return types.intp(types.intp, types.intp), generate


@intrinsic
def pause(typing: Any) -> tuple[Any, Callable[..., Any]]:
    """Tell the CPU that this loop only waits. It takes some tens of nanoseconds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        triple = context.codegen().magic_tuple()[0]
        if triple.startswith("x86_64"):
            builder.call(builder.module.declare_intrinsic("llvm.x86.sse2.pause", (), _returns_nothing()), [])
        elif triple.startswith(("aarch64", "arm64")):
            word = ir.IntType(32)
            builder.call(builder.module.declare_intrinsic("llvm.aarch64.isb", (), _returns_nothing(word)), [word(15)])
        return context.get_dummy_value()

    return types.none(), generate


def _returns_nothing(*arguments: Any) -> Any:
    return ir.FunctionType(ir.VoidType(), arguments)
