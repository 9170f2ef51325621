"""Passes Numba's compilations of our kernels on to `progress`. A kernel loaded from the cache causes none."""

import itertools

from numba.core import event

from opscope_engine import progress


class _Listener(event.Listener):
    """Numba compiles under one lock, so the events of two threads never mix."""

    def __init__(self) -> None:
        self._depth = 0
        self._numbers = itertools.count(1)

    def on_start(self, started: event.Event) -> None:
        if module := _our_module(started):
            self._depth += 1
            if self._depth == 1:
                family = module.replace("_", " ").replace(".", ": ")
                progress.report(f"Compiling kernel {next(self._numbers)} ({family}). Later runs load it from disk.")

    def on_end(self, ended: event.Event) -> None:
        if _our_module(ended):
            self._depth -= 1
            if not self._depth:
                progress.report("")


def _our_module(compilation: event.Event) -> str:
    """Such as "nms.greedy"; empty for code that is not ours."""
    module = str(compilation.data["dispatcher"].py_func.__module__)
    return ".".join(module.split(".")[-2:]) if module.startswith("opscope_engine.backends.cpu.") else ""


event.register("numba:compile", _Listener())
