"""Runs a net's nodes one at a time, each on whatever inputs it is given."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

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


class Runner:
    """Each node is a net of its own, so it takes inputs of any size, and a node that fails stops no other."""

    def __init__(self, wiring: Wiring, backend: str, threads: int | None) -> None:
        self.wiring = wiring
        self._backend, self._threads = backend, threads
        self._executors: dict[Node, Executor] = {}
        # A node that is run again finds the variables as it did in the last whole run.
        self._variables: dict[Node, Variables] = {}
        # This refuses a wrong backend or thread count at once.
        Executor(Net(), backend, threads)

    def run_all(self, feeds: Mapping[str, Array], watch: Watch, stage: str) -> tuple[dict[str, Array], list[str]]:
        """Every tensor that can be computed, and the errors of the nodes that failed."""
        tensors, failures, variables = dict(feeds), [], Variables()
        for done, node in enumerate(self.wiring.nodes):
            watch.tell(stage, done, len(self.wiring.nodes))
            self._variables[node] = variables.copy()
            outputs, failure = self.attempt(node, tensors, watch, variables)
            tensors |= outputs
            failures += [failure] if failure else []
        return tensors, failures

    def run(
        self,
        nodes: Iterable[Node],
        tensors: Mapping[str, Array],
        watch: Watch,
        change: Callable[[Node, str, Array], Array] | None = None,
    ) -> dict[str, Array]:
        """`tensors` and what the nodes compute from them. Each result passes through `change`."""
        known = dict(tensors)
        for node in nodes:
            for name, array in self.attempt(node, known, watch)[0].items():
                if name not in tensors:
                    known[name] = change(node, name, array) if change else array
        return known

    def attempt(
        self, node: Node, tensors: Mapping[str, Array], watch: Watch, variables: Variables | None = None
    ) -> tuple[dict[str, Array], str]:
        """A node's outputs, or none and its error. One that lacks an input gives neither."""
        if node not in self._executors:
            self._executors[node] = Executor(self._alone(node), self._backend, self._threads)
        executor = self._executors[node]
        parts = parts_of(executor.net)
        if not all(name in tensors for name in parts.inputs):
            return {}, ""
        feeds = {name: tensors[name] for name in (*parts.inputs, *parts.overridable) if name in tensors}
        variables = variables or self._variables.get(node, Variables()).copy()
        try:
            return executor.run(feeds, cancel=watch.cancel, variables=variables), ""
        except RunStopped:
            raise
        except OpscopeError as error:
            return {}, str(error)

    def _alone(self, node: Node) -> Net:
        whole, producers = parts_of(self.wiring.net), self.wiring.producers
        infos, read = self.wiring.net.tensors, reads(node)
        fed = [name for name in read if name in whole.inputs or name in producers]
        stated = [name for name in (*read, *node.outputs) if name in whole.declared and name not in fed]
        parts = Parts(
            whole.name,
            inputs={name: TensorInfo(quantization=infos.get(name, TensorInfo()).quantization) for name in fed},
            outputs=[name for name in node.outputs if name],
            constants={name: whole.constants[name] for name in read if name in whole.constants},
            nodes=[node],
            opsets=whole.opsets,
            functions=whole.functions,
            declared={name: replace(whole.declared[name], binding_id=None) for name in stated},
            overridable=[name for name in read if name in whole.overridable],
            extras=whole.extras,
        )
        return from_parts(Net, parts)
