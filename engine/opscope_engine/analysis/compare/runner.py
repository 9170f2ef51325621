"""Runs a net's nodes one at a time, each on whatever inputs it is given."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from opscope_engine.analysis.compare.cache import Cache, budget
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.errors import OpscopeError, RunStopped
from opscope_engine.graph import Net, Node
from opscope_engine.graph.structure import Parts, from_parts, parts_of
from opscope_engine.graph.surgery import reads
from opscope_engine.ops.variables import Variables
from opscope_engine.runtime import Executor
from opscope_engine.tensors import Array, TensorInfo


@dataclass(frozen=True)
class Watch:
    """How a caller follows and stops a comparison. `progress` gets the stage, and nodes done and in all."""

    cancel: threading.Event | None = None
    progress: Callable[[str, int, int], None] | None = None

    def check(self) -> None:
        if self.cancel is not None and self.cancel.is_set():
            raise RunStopped("the comparison was stopped on request")

    def tell(self, stage: str, done: int, total: int) -> None:
        self.check()
        if self.progress is not None:
            self.progress(stage, done, total)


Change: TypeAlias = Callable[[Node, str, Array], Array]


class Runner:
    """Each node is a net of its own, so it takes inputs of any size, and a node that fails stops no other."""

    def __init__(self, wiring: Wiring, backend: str, threads: int | None) -> None:
        self.wiring = wiring
        self._backend, self._threads = backend, threads
        # An executor holds on to the memory of its latest results.
        self._executors = Cache(budget() // 4)
        # A node that is run again finds the variables as it did in the last whole run.
        self._variables: dict[Node, Variables] = {}
        self.state: Mapping[str, Array] = {}
        """The variables that earlier runs left, where state is carried."""
        self._overridable = set(parts_of(wiring.net).overridable)
        # This refuses a wrong backend or thread count at once.
        Executor(Net(), backend, threads)

    def run_all(self, feeds: Mapping[str, Array], watch: Watch, stage: str) -> tuple[dict[str, Array], list[str]]:
        """Every tensor that can be computed, and the errors of the nodes that failed."""
        failures: dict[str, str] = {}
        return {**feeds, **dict(self.whole(feeds, watch, stage, failures, {}))}, list(failures.values())

    def whole(
        self, feeds: Mapping[str, Array], watch: Watch, stage: str, failures: dict[str, str], put: Mapping[str, Array]
    ) -> Iterator[tuple[str, Array]]:
        """Each result of a run from the start, in which later nodes read what is in `put` instead."""
        alive, variables, nodes = (
            {**feeds, **{name: put[name] for name in feeds if name in put}},
            Variables(self.state),
            self.wiring.nodes,
        )
        for done, (node, spent) in enumerate(zip(nodes, _last_uses(nodes), strict=True)):
            watch.tell(stage, done, len(nodes))
            self._variables[node] = variables.copy()
            outputs = self._attempt(node, alive, watch, failures, variables)
            alive |= outputs | {name: put[name] for name in node.outputs if name in put}
            yield from outputs.items()
            for name in spent:
                alive.pop(name, None)

    def run(
        self, nodes: Sequence[Node], tensors: Mapping[str, Array], watch: Watch, change: Change | None = None
    ) -> dict[str, Array]:
        """`tensors` and what the nodes compute from them. Each result passes through `change`."""
        return {**dict(self.stream(nodes, tensors, watch, change)), **tensors}

    def result(
        self, name: str, nodes: Sequence[Node], tensors: Mapping[str, Array], watch: Watch, change: Change | None = None
    ) -> Array | None:
        """One tensor of `run`, without holding the others."""
        found = (array for result, array in self.stream(nodes, tensors, watch, change) if result == name)
        return tensors[name] if name in tensors else next(found, None)

    def stream(
        self,
        nodes: Sequence[Node],
        tensors: Mapping[str, Array],
        watch: Watch,
        change: Change | None = None,
        failures: dict[str, str] | None = None,
    ) -> Iterator[tuple[str, Array]]:
        """Each result in turn. Nodes read `tensors` before any result or constant of the same name."""
        alive = dict(tensors)
        for node, spent in zip(nodes, _last_uses(nodes), strict=True):
            for name, array in self._attempt(node, alive, watch, {} if failures is None else failures).items():
                changed = change(node, name, array) if change else array
                alive.setdefault(name, changed)
                yield name, changed
            for name in spent:
                alive.pop(name, None)

    def entries(
        self, node: Node, tensors: Mapping[str, Array], watch: Watch
    ) -> Iterator[tuple[str, int, Mapping[str, Array]]]:
        """Each time that a node enters a body: the body's name, the iteration, and the tensors that it starts with."""
        executor, seen = Executor(self._alone(node, {}), self._backend, self._threads), set()
        feeds = {name: tensors[name] for name in executor.net.inputs}
        for pause in executor.walk(feeds, into=[node.name], cancel=watch.cancel):
            if len(pause.step.path) == 1 and (entry := (pause.step.path[0][1], pause.step.iterations[0])) not in seen:
                seen.add(entry)
                yield *entry, dict(pause.tensors)

    def _attempt(
        self,
        node: Node,
        tensors: Mapping[str, Array],
        watch: Watch,
        failures: dict[str, str],
        variables: Variables | None = None,
    ) -> dict[str, Array]:
        """A node's outputs. There are none if it lacks an input, or if it fails, which `failures` is told."""
        constants = parts_of(self.wiring.net).constants
        changed = {name: tensors[name] for name in reads(node) if name in tensors and name in constants}
        changed = {name: array for name, array in changed.items() if name not in self._overridable}
        changed = {name: self.state[name] for name in reads(node) if name in self.state and name in constants} | changed
        executor = None if changed else self._executors.get(node)
        executor = executor or Executor(self._alone(node, changed), self._backend, self._threads)
        parts = parts_of(executor.net)
        if not all(name in tensors for name in parts.inputs):
            return {}
        feeds = {name: tensors[name] for name in (*parts.inputs, *parts.overridable) if name in tensors}
        variables = variables or self._variables.get(node, Variables()).copy()
        try:
            outputs = executor.run(feeds, cancel=watch.cancel, variables=variables)
        except RunStopped:
            raise
        except OpscopeError as error:
            failures[node.name] = str(error)
            return {}
        if not changed:
            self._executors.keep(node, executor, sum(array.nbytes for array in outputs.values()))
        return outputs

    def _alone(self, node: Node, changed: Mapping[str, Array]) -> Net:
        whole, producers = parts_of(self.wiring.net), self.wiring.producers
        infos, read = self.wiring.net.tensors, reads(node)
        fed = [name for name in read if name in whole.inputs or name in producers]
        stated = [name for name in (*read, *node.outputs) if name in whole.declared and name not in fed]
        parts = Parts(
            whole.name,
            inputs={name: TensorInfo(quantization=infos.get(name, TensorInfo()).quantization) for name in fed},
            outputs=[name for name in node.outputs if name],
            constants={name: changed.get(name, whole.constants[name]) for name in read if name in whole.constants},
            nodes=[node],
            opsets=whole.opsets,
            functions=whole.functions,
            declared={name: replace(whole.declared[name], binding_id=None) for name in stated},
            overridable=[name for name in read if name in self._overridable],
            extras=whole.extras,
        )
        return from_parts(Net, parts)


def _last_uses(nodes: Sequence[Node]) -> list[list[str]]:
    """For each node, the tensors that no later one reads."""
    last = {name: position for position, node in enumerate(nodes) for name in (*reads(node), *node.outputs)}
    spent: list[list[str]] = [[] for _ in nodes]
    for name, position in last.items():
        spent[position].append(name)
    return spent
