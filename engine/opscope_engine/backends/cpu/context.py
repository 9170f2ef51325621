"""What a session lends to its kernels: threads, memory for results, and a place for packed weights."""

import os
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias, TypeVar

from opscope_engine.backends.cpu.buffers import Buffers
from opscope_engine.backends.cpu.jit.pointers import Record, address
from opscope_engine.backends.cpu.layouts import PLANS_KEPT, Ints, dense_strides, memory_order
from opscope_engine.backends.cpu.parallel import work_stealing
from opscope_engine.backends.cpu.parallel.thread_pool import POOL, run_split
from opscope_engine.backends.cpu.tracing import CpuTrace, Tracer, Untraceable
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Value
from opscope_engine.tensors import Array, DType

T = TypeVar("T")

WORK_PER_THREAD = 250_000
"""Waking a thread takes about as long as this many units of work."""

CYCLES_PER_THREAD = 12_000
"""A compiled job is worth sharing from this many cycles for each thread."""

Launch: TypeAlias = Callable[..., None]
"""Runs a job on its arguments, which must all be arrays."""


class Context:
    def __init__(self, threads: int) -> None:
        self.threads = min(threads, work_stealing.MAX_WORKERS)
        self.tracers: list[Tracer] = []
        """Holds one while a kernel is traced. A list, since launches and allocators test it at every call."""
        self.allocator = Buffers(self.tracers).allocator
        self._plans: dict[Hashable, Any] = {}
        self._packed: dict[int, tuple[weakref.ref[Array], dict[Hashable, Any]]] = {}

    def parallel(self, kernel: Callable[..., Any], tasks: int, work: int, *args: Any) -> None:
        """Call `kernel(start, stop, *args)` on ranges that cover `range(tasks)`; not at all if there are no tasks.

        `work` is a rough count of machine operations in all. A task's result must not depend on its range.
        """
        if self.tracers:
            raise Untraceable
        workers = min(self.threads, tasks, work // WORK_PER_THREAD)
        if workers > 1:
            run_split(kernel, tasks, workers, args)
        elif tasks > 0:
            kernel(0, tasks, *args)

    def workers(self, cycles: int) -> int:
        """Among how many threads a compiled job of this length is shared."""
        return max(min(self.threads, cycles // CYCLES_PER_THREAD), 1)

    def job_record(self, entry: int, tasks: int, cycles: int, plan: Sequence[Any]) -> Record:
        """For `run_job`, from within another job."""
        workers = max(min(self.workers(cycles), tasks), 1)
        slots = address(work_stealing.SLOTS)
        return Record(work_stealing.Job(entry, tasks, workers, Record(plan), slots, work_stealing.YIELD))

    def job(self, entry: int, tasks: int, cycles: int, plan: Sequence[Any], inner_workers: int = 1) -> Launch:
        """Like `parallel`, for a kernel from `job_entry`. A launch takes a microsecond, on any thread count.

        The kernel reads `plan`, a named tuple, as a `Record`. It must not raise. If it runs jobs of its own,
        `inner_workers` is how many threads those share.
        """
        job, workers = self.job_record(entry, tasks, cycles, plan), max(min(self.workers(cycles), tasks), inner_workers)
        run, tracers = work_stealing.launcher(), self.tracers

        def launch(*arrays: Array) -> None:
            if tracers:
                return tracers[0].launch(job, workers, cycles, arrays)
            if POOL.awake < workers:
                POOL.wake(workers)
            return run(job.address, id(arrays))

        return launch

    def trace(
        self, kernel: Kernel, inputs: Sequence[Any], varying: Sequence[bool], results: Sequence[Any]
    ) -> CpuTrace | None:
        try:
            _TRACING.add(self)
            self.tracers.append(tracer := Tracer())
            return tracer.trace(kernel, inputs, varying, results)
        except (Untraceable, ValueError):  # NumPy refuses a write from Python with a ValueError.
            return None
        finally:
            self.tracers.clear()
            _TRACING.discard(self)

    def planned(self, plan: Callable[..., T], *args: Hashable) -> T:
        """`plan(context, *args)`, remembered. For code that learns its shapes or strides only in a run."""
        found = self._plans.get((plan, args))
        if found is None:
            if len(self._plans) >= PLANS_KEPT:
                self._plans.clear()
            found = self._plans[plan, args] = plan(self, *args)
        return found

    def empty(self, shape: Ints, dtype: DType, strides: Ints | None = None) -> Array:
        """A new array. A kernel that knows its shape when it is bound saves a microsecond with `allocator`."""
        return self.planned(_allocator, shape, dtype, strides)()

    def empty_like(self, model: Array, shape: Ints) -> Array:
        """A new array of the same rank and dtype as `model`, with its axes in the same order in memory."""
        order = memory_order(model.shape, model.strides)
        return self.empty(shape, model.dtype, dense_strides(shape, order, model.itemsize))

    def prepared(self, value: Value, pack: Callable[..., T], *args: Hashable) -> Callable[[Array], T]:
        """A function from the input's array to `pack(array, *args)`, which is computed only once for a constant.

        Bindings share the result if they name the same `pack`, so it should be a module's function, not a closure.
        A result that is a view of the constant keeps it alive for as long as the context.
        """
        if value.data is None:
            return lambda array: pack(array, *args)
        packed = self._pack_once(value.data, pack, args)
        return lambda array: packed

    def _pack_once(self, constant: Array, pack: Callable[..., T], args: tuple[Hashable, ...]) -> T:
        identity = id(constant)
        entry = self._packed.get(identity)
        if entry is None:
            # The callback holds the context weakly, or the packed weights would wait for the cycle collector.
            owner = weakref.ref(self)

            def forget(_: object) -> None:
                if (context := owner()) is not None:
                    context._packed.pop(identity, None)

            entry = self._packed[identity] = (weakref.ref(constant, forget), {})
        results = entry[1]
        if (pack, args) not in results:
            results[pack, args] = pack(constant, *args)
        return results[pack, args]


_TRACING: set[Context] = set()


def _end_tracing() -> None:
    """A child process has not the thread that was tracing, and its launches would do nothing."""
    while _TRACING:
        _TRACING.pop().tracers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_end_tracing)


def _allocator(context: Context, shape: Ints, dtype: DType, strides: Ints | None) -> Callable[[], Array]:
    return context.allocator(shape, dtype, strides)
