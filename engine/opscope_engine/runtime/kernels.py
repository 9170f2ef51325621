"""Which kernel runs a call: the backend's own, those of the op's expansion, or another backend's."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from opscope_engine.backends import FALLBACKS, create_backend
from opscope_engine.backends.protocol import Backend, Kernel, is_traceable, named, on_host, traceable
from opscope_engine.backends.user_kernels import WithUserKernels
from opscope_engine.errors import UnsupportedError
from opscope_engine.memory import check_fits, check_room
from opscope_engine.ops import Call, Declaration, Value
from opscope_engine.ops.expansion import Expansion, Inner
from opscope_engine.runtime.container_ops import bind_container_op, is_container_op
from opscope_engine.runtime.scheduling.stages import (
    ABSENT,
    Stage,
    Tensors,
    fusable,
    is_certain,
    is_sized,
    kernel_name,
    lined_up,
    results_of,
)
from opscope_engine.tensors import Array


class Kernels:
    def __init__(self, backend: str, threads: int) -> None:
        self.backend: Backend = WithUserKernels(backend, create_backend(backend, threads))
        self._backend_named = cache(lambda name: WithUserKernels(name, create_backend(name, threads)))
        self.fell_back: dict[str, None] = {}
        self._fallbacks = FALLBACKS.get(backend, ())
        self._is_device = "cpu" in self._fallbacks

    def covers(self, declaration: Declaration, call: Call) -> bool:
        """Whether the chosen backend runs the whole call."""
        if self._has_kernel(call):
            return True
        inner = Expansion(call, declaration.expand).inner if declaration.expand else None
        return inner is not None and all(self._has_kernel(each.call) for each in inner)

    def _has_kernel(self, call: Call) -> bool:
        return not self._is_device if is_container_op(call) else self.backend.supports(call)

    def bind(self, node: str, declaration: Declaration, call: Call, outputs: tuple[Value, ...]) -> Kernel:
        if is_container_op(call):
            if self._is_device:
                self.fell_back[node] = None
            return bind_container_op(call, outputs)
        if self.backend.supports(call):
            return self.backend.bind(call, outputs)
        if declaration.expand:
            return self._expanded(node, Expansion(call, declaration.expand))
        self.fell_back[node] = None
        for name in self._fallbacks:
            if (backend := self._backend_named(name)).supports(call):
                return _on_the_host(name, backend.bind(call, outputs), call.op)
        raise UnsupportedError("no backend has a kernel for it")

    def _expanded(self, node: str, expansion: Expansion) -> Kernel:
        """What comes from constants alone is computed now, and the rest is bound as far as its shapes are known."""
        given = [term for term in (*expansion.inputs, *expansion.constants) if term]
        known: dict[Hashable, Value] = {term: Value(term.shape, term.dtype, term.data) for term in given}
        stages = [stage for inner in expansion.inner if (stage := self._stage(node, inner, known))]
        results = [term or ABSENT for term in expansion.results[: len(expansion.wanted)]]
        line = lined_up(stages, results, self.backend)
        read = {*results, *(key for stage in line for key in stage.inputs)}
        fixed = {key: value.data for key, value in known.items() if key in read and value.data is not None}
        varying = [(at, term) for at, term in enumerate(expansion.inputs) if term and term not in fixed]
        start: Tensors = {ABSENT: None, **fixed}

        def run(*inputs: Any) -> Any:
            tensors = start.copy()
            for position, term in varying:
                tensors[term] = inputs[position]
            for stage in line:
                stage.run(tensors)
            return tensors[results[0]] if len(results) == 1 else [tensors[key] for key in results]

        names = [kernel_name(stage.kernel, stage.covers[0]) for stage in line if stage.covers[0] not in _VIEWS]
        name = ", ".join(dict.fromkeys(names)) or "view"
        whole: Kernel = run
        # Most layers come to one kernel, and on small tensors `run` would take as long as that does.
        if len(line) == 1 and list(line[0].outputs) == results:
            [stage] = line
            if stage.inputs == expansion.inputs:
                whole = partial(stage.kernel)
            elif varying == [(0, stage.inputs[0])] and stage.inputs[0] not in stage.inputs[1:]:
                whole = _with_constants(stage.kernel, [start[key] for key in stage.inputs[1:]])
        return named(name, traceable(whole) if all(is_traceable(stage.kernel) for stage in line) else whole)

    def _stage(self, node: str, inner: Inner, known: dict[Hashable, Value]) -> Stage | None:
        """`None` if its results are the same in every run. `known` gains them, or what is settled of them."""
        keys = tuple(term or ABSENT for term in inner.call.inputs)
        values = tuple(known.get(term, Value()) if term else None for term in inner.call.inputs)
        is_settled = all(
            value is None or (is_sized(value) and (value.data is not None or at not in inner.declaration.reads))
            for at, value in enumerate(values)
        )
        if not is_settled:
            return Stage(keys, inner.outputs, self._bound_late(node, inner), covers=(inner.call.op,))
        call, outputs, size = _checked(inner, values)
        if all(map(is_certain, outputs)):
            known.update(zip(inner.outputs, map(_constant, results_of([value.data for value in outputs])), strict=True))
            return None
        kernel = self.bind(node, inner.declaration, call, outputs)
        if all(value is None or value.data is not None for value in values):
            check_room(size)
            folded = results_of(kernel(*(value and value.data for value in values)))
            known.update(zip(inner.outputs, map(_constant, map(on_host, folded)), strict=False))
            return None
        known.update((term, replace(value, data=None)) for term, value in zip(inner.outputs, outputs, strict=True))
        link = fusable(call, outputs) if self.backend.supports(call) else None
        return Stage(keys, inner.outputs, kernel, size, link, (call.op,))

    def _bound_late(self, node: str, inner: Inner) -> Kernel:
        """For an op whose input sizes depend on data, as those after an NMS do."""

        def run(*tensors: Any) -> Any:
            reads = inner.declaration.reads
            values = [
                None if tensor is None else Value(tensor.shape, tensor.dtype, on_host(tensor) if at in reads else None)
                for at, tensor in enumerate(tensors)
            ]
            call, outputs, size = _checked(inner, values)
            check_room(size)
            return self.bind(node, inner.declaration, call, outputs)(*tensors)

        return run


_VIEWS = ("Transpose", "Reshape", "Squeeze", "Unsqueeze", "Identity")


def _checked(inner: Inner, values: Sequence[Value | None]) -> tuple[Call, tuple[Value, ...], int]:
    call = replace(inner.call, inputs=tuple(values))
    outputs = inner.declaration.infer(call)
    read = sum(value.data.nbytes for value in values if value and value.data is not None)
    size = sum(check_fits(inner.outputs[0].name, value.shape, value.dtype, read) for value in outputs)
    return call, outputs, size


def _with_constants(kernel: Kernel, rest: Sequence[Any]) -> Kernel:
    return lambda x, *constants: kernel(x, *rest)


def _constant(array: Array) -> Value:
    return Value(array.shape, array.dtype, array)


def _on_the_host(backend: str, kernel: Kernel, op: str) -> Callable[..., Any]:
    return named(f"{kernel_name(kernel, op)} (on {backend})", lambda *tensors: kernel(*map(on_host, tensors)))
