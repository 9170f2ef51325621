"""The one way to compile a kernel."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba

from opscope_engine.backends.cpu.jit import events  # noqa: F401
from opscope_engine.backends.cpu.jit.cache import KernelCache


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use. Without fastmath, so that the order of a sum is the order written."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    # Numba raises this where no folder can be written. The kernel then works, but each process compiles it.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = KernelCache(function)
    return dispatcher


def compiled(dispatcher: Any, *argument_types: Any) -> Callable[..., Any]:
    """A `@jit` function, compiled now for these types. Calling the result skips Numba's dispatch."""
    return dispatcher.compile(argument_types)
