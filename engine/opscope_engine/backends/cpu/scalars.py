"""What scalar formulas are made of. Each operation is exactly specified, so scalar and vector code agree in bits."""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload, register_jitable

Formula: TypeAlias = Callable[..., Any]

_INLINED = {"forceinline": True, "error_model": "numpy"}


def scalar(formula: Formula) -> Formula:
    """Let compiled code call `formula`, which is inlined there.

    It stays a plain function: unlike a dispatcher, that has the same cache key in every process.
    """
    return register_jitable(**_INLINED)(formula)


def for_float32(general: Formula) -> Callable[[Formula], Formula]:
    """Like `scalar`, for a formula that is meant for a float32 first argument. Other types get `general`."""

    def register(formula: Formula) -> Formula:
        def choose(*arguments: Any) -> Formula:
            return formula if arguments[0] == types.float32 else general

        overload(formula, jit_options=_INLINED, strict=False)(choose)
        return formula

    return register


def _multiply_add(context: Any, builder: Any, a: Any, b: Any, c: Any) -> Any:
    triple, _, features = context.codegen().magic_tuple()
    if "+fma" in features.split(",") or triple.startswith(("aarch64", "arm64")):
        return builder.fma(a, b, c)
    return builder.fadd(builder.fmul(a, b), c)


@intrinsic
def horner(typing: Any, x: Any, coefficients: Any) -> tuple[Any, Formula]:
    """A polynomial at `x`, in the type of `x`, highest power first. Steps are fused where the CPU can do so."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, values[1]), coefficients, strict=True)
        total, *rest = (context.cast(builder, value, kind, x) for value, kind in given)
        for coefficient in rest:
            total = _multiply_add(context, builder, total, values[0], coefficient)
        return total

    return x(x, coefficients), generate


@intrinsic
def like(typing: Any, model: Any, value: Any) -> tuple[Any, Formula]:
    """`value` in the type of `model`. A bare literal would turn float32 arithmetic into float64."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, values[1], value, model)

    return model(model, value), generate


@intrinsic
def bits_of(typing: Any, x: Any) -> tuple[Any, Formula]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.IntType(32))

    return types.int32(types.float32), generate


@intrinsic
def from_bits(typing: Any, bits: Any) -> tuple[Any, Formula]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.FloatType())

    return types.float32(types.int32), generate


def _interleave_hint(module: Any) -> Any:
    hint = module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(4)])
    # LLVM tells loops apart by a node that names itself first.
    loop = ir.MDValue(module, [hint], name=str(len(module.metadata)))
    loop.operands = (loop, hint)
    return loop


@intrinsic
def map_run(typing: Any, formula: Any, count: Any, out: Any, operands: Any) -> tuple[Any, Formula]:
    """`out[i] = formula(*(x[i] for x in operands))` for `i` below `count`, through pointers.

    It asks for four vectors at a time. Left to itself LLVM takes one for a long formula, and waits on its latency.
    """
    called = formula.get_call_type(typing, tuple(operand.dtype for operand in operands), {})

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = cgutils.unpack_tuple(builder, values[3])
        with cgutils.for_range(builder, values[1]) as loop:
            arguments = [
                context.cast(builder, builder.load(builder.gep(pointer, [loop.index])), operand.dtype, wanted)
                for pointer, operand, wanted in zip(pointers, operands, called.args, strict=True)
            ]
            result = context.get_function(formula, called)(builder, arguments)
            builder.store(
                context.cast(builder, result, called.return_type, out.dtype), builder.gep(values[2], [loop.index])
            )
            latch = builder.block
        latch.terminator.set_metadata("llvm.loop", _interleave_hint(builder.module))
        return context.get_dummy_value()

    return types.none(formula, types.intp, out, operands), generate
