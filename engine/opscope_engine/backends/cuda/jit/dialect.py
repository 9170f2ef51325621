"""The few words of kernel code that mean one thing to the compiler, and need another in the simulator.

A Python float is a float64 to the compiler, so float32 code writes its constants as `np.float32`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import cuda

SIMULATED = "simulator" in cuda.jit.__module__

F = TypeVar("F", bound=Callable[..., Any])

VECTOR_ALIGNMENT = None if SIMULATED else 16
"""Of shared memory that is read four floats at a time. The simulator refuses any."""

ZERO, HALF, ONE, INFINITY, NAN = (np.float32(value) for value in (0, 0.5, 1, math.inf, math.nan))


def device_function(function: F) -> F:
    """One that uses `cuda` must stand in its kernel's module: only there does the simulator give that a meaning."""
    return function if SIMULATED else cuda.jit(device=True)(function)


def _from_libdevice(name: str, simulated: Callable[..., Any]) -> Any:
    if SIMULATED:
        return simulated
    from numba.cuda import libdevice

    return getattr(libdevice, name)


# Each rounds once. Unlike `*` and `+`, these are never contracted into a fused multiply-add.
add = _from_libdevice("fadd_rn", operator.add)
subtract = _from_libdevice("fsub_rn", operator.sub)
multiply = _from_libdevice("fmul_rn", operator.mul)
divide = _from_libdevice("fdiv_rn", operator.truediv)
multiply_add = _from_libdevice("fmaf_rn", lambda a, b, c: a * b + c)

# Python's `math` would raise where these give NaN or infinity.
sqrt = _from_libdevice("fsqrt_rn", np.sqrt)
exp = _from_libdevice("expf", np.exp)
expm1 = _from_libdevice("expm1f", np.expm1)
log = _from_libdevice("logf", np.log)
log1p = _from_libdevice("log1pf", np.log1p)
power = _from_libdevice("powf", np.power)
tanh = _from_libdevice("tanhf", np.tanh)
erf = _from_libdevice("erff", lambda x: np.float32(math.erf(x)))
sin = _from_libdevice("sinf", np.sin)
cos = _from_libdevice("cosf", np.cos)
floor = _from_libdevice("floorf", np.floor)
ceil = _from_libdevice("ceilf", np.ceil)
rint = _from_libdevice("rintf", np.rint)
wide_sqrt = _from_libdevice("sqrt", np.sqrt)
wide_log = _from_libdevice("log", np.log)


def _narrow_divmod(a: int, b: int) -> tuple[int, int]:
    quotient = np.int64(np.uint32(a) // np.uint32(b))
    return quotient, a - quotient * b  # type: ignore[return-value]


split: Callable[[int, int], tuple[int, int]] = divmod if SIMULATED else device_function(_narrow_divmod)
"""`divmod` for numbers from 0 to 2**31. A GPU takes several times as long over Python's, with 64 bits and signs."""


def _compiled_typed() -> Any:
    from numba.cuda import types
    from numba.cuda.extending import intrinsic

    @intrinsic
    def typed(typing_context: Any, memory: Any, element: Any) -> Any:
        result = types.CPointer(element.instance_type)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            start = arguments[0]
            if isinstance(memory, types.Array):
                start = context.make_array(memory)(context, builder, start).data
            return builder.bitcast(start, context.get_value_type(result))

        return result(memory, element), generate

    return typed


typed: Callable[[Any, type], Any] = (lambda memory, element: memory.view(element)) if SIMULATED else _compiled_typed()
"""A pointer, or a block's shared memory, as a pointer to elements of another type.

Kernels take all their shared memory as `cuda.shared.array(0, ...)`, whose size the launch gives. The simulator
allocates arrays of a fixed size without a lock, so now and then two threads would each get their own.
"""
