"""The one way to compile a kernel."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numba
from numba import types

from opscope_engine.backends.cpu.jit import events  # noqa: F401
from opscope_engine.backends.cpu.jit.cache import KernelCache
from opscope_engine.collector import collector_paused

_NOTED: list[list[Callable[[], Any]]] = []


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use. Without fastmath, so that the order of a sum is the order written."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    # Numba raises this where no folder can be written. The kernel then works, but each process compiles it.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = KernelCache(function)
    return dispatcher


def compiled(dispatcher: Any, *argument_types: Any) -> Callable[..., Any]:
    """A `@jit` function, compiled now for these types. Calling the result skips Numba's dispatch."""
    if _NOTED:
        _NOTED[0].append(partial(compiled, dispatcher, *argument_types))
        return lambda *arguments: None
    with collector_paused():
        return dispatcher.compile(argument_types)


def entry_point(function: Any, *argument_types: Any) -> int:
    """Compile a `@jit` function that returns nothing, and give the address at which `call_at` can call it.

    Python can then no longer call the function: the code for that would take a twentieth of the time to compile.
    """
    if _NOTED:
        _NOTED[0].append(partial(entry_point, function, *argument_types))
        return 0
    function.targetoptions["no_cpython_wrapper"] = True
    with collector_paused():
        result = function.get_compile_result(types.none(*argument_types))
    return int(types.CompileResultWAP(result).__wrapper_address__())


@contextlib.contextmanager
def only_noting() -> Iterator[list[Callable[[], Any]]]:
    """In here those two compile nothing, and no launch runs. The list gets a function for each that was left out."""
    _NOTED.append([])
    try:
        yield _NOTED[0]
    finally:
        _NOTED.clear()
