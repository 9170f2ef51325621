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


def _prefer_wide_vectors(builder: Any) -> None:
    """LLVM would vectorise this function's loops at half the width of AVX-512. llvmlite's own `add` refuses this."""
    set.add(builder.function.attributes, '"prefer-vector-width"="512"')


def _interleave_hint(module: Any) -> Any:
    hint = module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(4)])
    # LLVM tells loops apart by a node that names itself first.
    loop = ir.MDValue(module, [hint], name=str(len(module.metadata)))
    loop.operands = (loop, hint)
    return loop


@intrinsic
def map_run(typing: Any, formula: Any, count: Any, out: Any, operands: Any) -> tuple[Any, Formula]:
    """`out[i] = formula(*(x[i] for x in operands))` for `i` below `count`, through pointers.

    An operand may also be a number, or point to a tuple of one, which serves for every `i`.
    `out` is one of the operands or apart from them all.
    It asks for four vectors at a time. Left to itself LLVM takes one for a long formula, and waits on its latency.
    """
    pointees = [operand.dtype if isinstance(operand, types.CPointer) else operand for operand in operands]
    kinds = tuple(kind.dtype if isinstance(kind, types.UniTuple) else kind for kind in pointees)
    called = formula.get_call_type(typing, kinds, {})

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        settings = _interleave_hint(builder.module)
        _prefer_wide_vectors(builder)

        def independent(access: Any) -> Any:
            # Without this, LLVM tests for overlap and takes its scalar loop when a result replaces an operand.
            access.set_metadata("llvm.mem.parallel_loop_access", settings)
            return access

        given = [
            builder.extract_value(builder.load(value), 0) if isinstance(pointee, types.UniTuple) else value
            for value, pointee in zip(cgutils.unpack_tuple(builder, values[3]), pointees, strict=True)
        ]
        with cgutils.for_range(builder, values[1]) as loop:
            arguments = []
            for value, kind, wanted in zip(given, kinds, called.args, strict=True):
                if isinstance(value.type, ir.PointerType):
                    value = independent(builder.load(builder.gep(value, [loop.index])))
                arguments.append(context.cast(builder, value, kind, wanted))
            result = context.get_function(formula, called)(builder, arguments)
            stored = context.cast(builder, result, called.return_type, out.dtype)
            independent(builder.store(stored, builder.gep(values[2], [loop.index])))
            latch = builder.block
        latch.terminator.set_metadata("llvm.loop", settings)
        return context.get_dummy_value()

    return types.none(formula, types.intp, out, operands), generate
