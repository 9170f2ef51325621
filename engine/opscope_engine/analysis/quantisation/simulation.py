"""Runs a model under a plan. A run resumes from another's tensors, and computes only what has changed."""

import threading
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opscope_engine.analysis.quantisation.grids import Grid, Rounding
from opscope_engine.analysis.quantisation.model import Model
from opscope_engine.analysis.quantisation.plan import Plan, constant, narrow, read, written
from opscope_engine.backends.protocol import on_host
from opscope_engine.errors import OpscopeError, RunStopped, placed
from opscope_engine.graph import Net, Node
from opscope_engine.graph.scope import Scope
from opscope_engine.graph.structure import Parts, from_parts, parts_of
from opscope_engine.graph.surgery import reads
from opscope_engine.runtime import Executor
from opscope_engine.runtime.binding import Binder
from opscope_engine.runtime.plan import Instruction
from opscope_engine.runtime.plan import Plan as RunPlan
from opscope_engine.tensors import Array, TensorInfo

Tensors = Mapping[str, Array]

_VARIANTS = 4
"""Each holds a node's packed weights: the file's, the original's, and two that are being tried."""


class Operation:
    """One node with one set of weights, which it packs once."""

    def __init__(self, net: Net, node: Node, weights: Tensors, threads: int) -> None:
        whole, self._names = parts_of(net), list(dict.fromkeys(filter(None, reads(node))))
        self._constants = {
            name: weights.get(name, whole.constants[name]) for name in self._names if name in whole.constants
        }
        parts = Parts(
            inputs={name: TensorInfo() for name in self._names if name not in self._constants},
            outputs=[name for name in node.outputs if name],
            constants=self._constants,
            nodes=[node],
            opsets=whole.opsets,
            functions=whole.functions,
            declared={
                name: replace(whole.declared[name], binding_id=None) for name in node.outputs if name in whole.declared
            },
            extras=whole.extras,
        )
        alone = from_parts(Net, parts)
        plan = RunPlan(alone, Scope.of(alone))
        [self._instruction] = plan.instructions
        self._executor = Executor(alone, threads=threads) if self._instruction.is_control else None
        self._binder = Binder("cpu", threads)
        self._binder.adopt_constants(plan)
        # An instruction keeps a few bindings only, and sentences come in many lengths.
        self._by_shapes: dict[Hashable, Instruction] = {}
        self.flops = 0

    def run(self, tensors: Tensors) -> dict[str, Array]:
        node = self._instruction.node
        if self._executor:
            return self._executor.run({name: tensors[name] for name in self._names if name not in self._constants})
        arrays = [self._constants.get(name, tensors.get(name)) for name in node.inputs]
        shapes = tuple(None if array is None else array.shape for array in arrays)
        if shapes not in self._by_shapes:
            self._by_shapes[shapes] = replace(self._instruction, bindings={})
        instruction = self._by_shapes[shapes]
        try:
            binding = self._binder.bind(instruction, arrays)
            results = self._binder.run(instruction, binding, arrays)
        except OpscopeError as error:
            raise placed(error, node.name, node.op) from None
        self.flops = binding.flops
        pairs = zip(node.outputs, results, strict=False)
        return {name: on_host(result) for name, result in pairs if name and result is not None}


@dataclass(frozen=True)
class _Step:
    """A node under a plan. Operations and grids are equal only if they are the same."""

    operation: Operation
    reads: tuple[tuple[str, Rounding], ...]
    writes: tuple[tuple[str, Rounding | None], ...]


class Simulator:
    def __init__(self, model: Model, threads: int) -> None:
        self.model, self.threads = model, threads
        self.cancel: threading.Event | None = None
        self._operations: dict[str, dict[Hashable, Operation]] = {name: {} for name in model.nodes}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Simulator, (self.model, 1)

    def steps(self, plan: Plan) -> list[_Step]:
        model, found = self.model, []
        for node in model.nodes.values():
            weights = {name: constant(model, plan, node, name) for name in model.weights_of(node)}
            rounded = ((name, read(model, plan, node, name)) for name in dict.fromkeys(node.inputs))
            writes = tuple((name, written(model, plan, name)) for name in node.outputs if name in model.activations)
            found.append(_Step(self._operation(node, weights), tuple((n, r) for n, r in rounded if r), writes))
        return found

    def run(
        self,
        plan: Plan,
        feeds: Sequence[Tensors],
        base: tuple[Plan, Sequence[Tensors]] | None = None,
        whole: bool = False,
    ) -> list[dict[str, Array]]:
        """Each sample's outputs or, if `whole`, all its tensors. `base` is another plan, and all its tensors."""
        model = self.model
        before = self.steps(base[0]) if base else None
        changed = {
            name for name in model.net.inputs if not base or written(model, plan, name) != written(model, base[0], name)
        }
        fed, todo = list(changed), []
        for position, (node, step) in enumerate(zip(model.nodes.values(), self.steps(plan), strict=True)):
            if before is None or step != before[position] or not changed.isdisjoint(reads(node)):
                changed.update(filter(None, node.outputs))
                todo.append(step)
        found = []
        for index, given in enumerate(feeds):
            tensors = dict(base[1][index]) if base else dict(model.net.constants)
            with np.errstate(all="ignore"):
                tensors |= {name: self._rounded(name, given[name], written(model, plan, name)) for name in fed}
                for step in todo:
                    self._advance(step, tensors)
            found.append(tensors if whole else self.outputs(plan, tensors))
        return found

    def outputs(self, plan: Plan, tensors: Tensors) -> dict[str, Array]:
        """An integer output stays one, whatever its writer computes in."""
        found = {name: tensors[name] for name in parts_of(self.model.net).outputs}
        with np.errstate(all="ignore"):
            for name in found.keys() & plan.widened.keys() - plan.exact:
                found[name] = narrow(self.model, plan, name).round(found[name])
        return found

    def multiply_adds(self) -> dict[str, int]:
        """Of each product, in its latest runs."""
        return {name: max(each.flops for each in self._operations[name].values()) // 2 for name in self.model.products}

    def _advance(self, step: _Step, tensors: dict[str, Array]) -> None:
        if self.cancel is not None and self.cancel.is_set():
            raise RunStopped("the study was stopped on request")
        given = tensors | {name: each.round(tensors[name]) for name, each in step.reads} if step.reads else tensors
        tensors.update(step.operation.run(given))
        for name, rounding in step.writes:
            tensors[name] = self._rounded(name, tensors[name], rounding)

    def _rounded(self, name: str, real: Array, rounding: Rounding | None) -> Array:
        activation = self.model.activations.get(name)
        if activation is None:
            return real
        if rounding is None:
            return np.asarray(np.clip(real, *activation.bounds)) if activation.bounds else real
        if activation.written_as and rounding is activation.rounding and isinstance(rounding, Grid):
            return rounding.real(activation.written_as.stored(real))
        return rounding.round(real)

    def _operation(self, node: Node, weights: Tensors) -> Operation:
        """An operation keeps its weights alive, so their identities cannot recur while it is here."""
        key, known = tuple(map(id, weights.values())), self._operations[node.name]
        with self._lock:
            known[key] = known.pop(key) if key in known else Operation(self.model.net, node, weights, self.threads)
            if len(known) > _VARIANTS:
                del known[next(iter(known))]
            return known[key]
