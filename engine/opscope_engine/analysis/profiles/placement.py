"""Which nodes each kernel of a real runtime computed, and the `Profile` that follows from that."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from opscope_engine.analysis.profiles.tensor_arena import lifetimes, tensor_bytes
from opscope_engine.errors import FormatError
from opscope_engine.graph import Analysis, Node
from opscope_engine.graph.structure import captures, parts_of
from opscope_engine.runtime.measuring import FOLDED, NodeProfile
from opscope_engine.runtime.profile import NO_KERNEL, Profile


@dataclass(eq=False)
class Kernel:
    """One entry of a runtime's profile. `seconds` is for one run."""

    name: str
    op: str
    seconds: float
    provider: str
    index: int = -1
    inputs: tuple[tuple[int, ...], ...] = ()
    outputs: tuple[tuple[int, ...], ...] = ()
    nodes: list[Node] = field(default_factory=list)
    """What it computed. The first is the node by which it was recognised."""
    host: "Kernel | None" = None
    """The kernel that this one serves, such as by changing a layout. Its time counts there."""
    is_placed: bool = True
    """If not, its nodes are known, but its time is not theirs alone."""


class Placement:
    """A net's wiring and a run's kernels, in their order, with the nodes that each has claimed so far."""

    def __init__(self, analysis: Analysis, kernels: Sequence[Kernel], label: str) -> None:
        self.analysis, self.kernels, self.label = analysis, kernels, label
        self.nodes = analysis.net.nodes
        self.owners: dict[Node, Kernel] = {}
        self.turns = {kernel: turn for turn, kernel in enumerate(kernels)}
        self.writers = {name: node for node in self.nodes for name in node.outputs if name}
        self.folded: set[Node] = set()
        self.sources: dict[Node, list[Node]] = {}
        self.readers: dict[Node, list[Node]] = defaultdict(list)
        fixed = set(analysis.net.constants)
        for node in self.nodes:
            read = [name for name in (*node.inputs, *captures(node)) if name and name not in fixed]
            if not read or node.op in ("Shape", "Size"):
                self.folded.add(node)
                fixed.update(node.outputs)
            self.sources[node] = list(dict.fromkeys(self.writers[name] for name in read if name in self.writers))
            for source in self.sources[node] if node not in self.folded else ():
                self.readers[source].append(node)

    def claim(self, kernel: Kernel, node: Node) -> None:
        """A second kernel for one node adds its time to the first."""
        if node in self.owners:
            kernel.host = self.owners[node]
        else:
            self.owners[node] = kernel
            kernel.nodes.append(node)

    def unclaimed(self) -> list[Node]:
        return [node for node in self.nodes if node not in self.owners and node not in self.folded]

    def needed(self) -> set[Node]:
        """The nodes that some output depends on. A runtime may drop the others."""
        found = {self.writers[name] for name in parts_of(self.analysis.net).outputs if name in self.writers}
        for node in reversed(self.nodes):
            if node in found:
                found.update(self.sources[node])
        return found

    def partitions(self) -> list[list[Node]]:
        """The unclaimed nodes as a delegate gets them: as many at once as need no claimed node between them."""
        rounds: dict[Node, int] = {}
        parts = defaultdict(list)
        for node in self.nodes:
            if node in self.folded:
                continue
            is_free = node not in self.owners
            sources = [source for source in self.sources[node] if source in rounds]
            first = next(iter(rounds), node)
            start = int(is_free != (first not in self.owners))
            rounds[node] = max([start, *(rounds[each] + (is_free == (each in self.owners)) for each in sources)])
            if is_free:
                parts[rounds[node]].append(node)
        return [parts[number] for number in sorted(parts)]

    def fuse_into_writers(self, may_fuse: Callable[[Kernel, Node], bool]) -> None:
        """A node without a kernel joins the last that it waits for, if nothing else reads that kernel's result."""
        for node in self.unclaimed():
            sources = [source for source in self.sources[node] if source in self.owners]
            last = max(sources, key=lambda source: self.turns[self.owners[source]], default=None)
            if last and self.readers[last] == [node] and may_fuse(self.owners[last], node):
                self.claim(self.owners[last], node)

    def fuse_into_readers(self, may_fuse: Callable[[Kernel, Node], bool]) -> None:
        for node in reversed(self.unclaimed()):
            kernels = [self.owners[reader] for reader in self.readers[node] if reader in self.owners]
            if kernels and all(may_fuse(kernel, node) for kernel in kernels):
                self.claim(min(kernels, key=self.turns.__getitem__), node)

    def mismatch(self, evidence: str) -> FormatError:
        name = self.analysis.net.name
        return FormatError(f"{self.label} is a profile of another model than {name!r}: {evidence}")

    def profile(self, backend: str, notes: Iterable[str] = ()) -> Profile:
        served = defaultdict(list)
        for kernel in self.kernels:
            served[kernel.host or kernel].append(kernel)
        memory, order = _live_bytes(self.analysis), {node: place for place, node in enumerate(self.nodes)}
        measured, unplaced, clock = {}, [], 0.0
        for kernel in (kernel for kernel in self.kernels if kernel.host is None):
            seconds = sum(each.seconds for each in served[kernel])
            if not (kernel.nodes and kernel.is_placed):
                unplaced.append((kernel.name if kernel.op in kernel.name else f"{kernel.name} ({kernel.op})", seconds))
                seconds = 0.0
            nodes = sorted(kernel.nodes, key=order.__getitem__)
            text = " + ".join(dict.fromkeys(each.op for each in (kernel, *served[kernel])))
            text += "" if kernel.is_placed else ", not timed alone"
            covers, flops = tuple(node.name for node in nodes), {node: self._flops(node) for node in nodes}
            total = sum(flops.values())
            for node in nodes:
                share = flops[node] / total if total else node is kernel.nodes[0]
                figures = seconds * share, flops[node], self._bytes(node), memory[order[nodes[-1]]]
                measured[node] = NodeProfile(
                    node.name, node.op, *figures, text, covers, clock, seconds, kernel.provider
                )
            clock += seconds

        def untimed(node: Node) -> NodeProfile:
            why = FOLDED if node in self.folded else NO_KERNEL
            return NodeProfile(node.name, node.op, 0.0, 0, 0, memory[order[node]], why, (node.name,), 0.0, 0.0)

        profiles = tuple(measured.get(node) or untimed(node) for node in self.nodes)
        crossings = tuple(self._crossings())
        return Profile(self.analysis.net.name, backend, profiles, tuple(unplaced), crossings, tuple(notes))

    def _crossings(self) -> Iterator[tuple[str, str]]:
        """A node without a kernel hands on what it got."""
        timed: dict[Node, list[Node]] = {}
        for node in self.nodes:
            sources = list(dict.fromkeys(each for source in self.sources[node] for each in timed.get(source, ())))
            timed[node] = [node] if node in self.owners else sources
            for source in sources if node in self.owners else ():
                if self.owners[source].provider != self.owners[node].provider:
                    yield source.name, node.name

    def _flops(self, node: Node) -> int:
        if node not in self.analysis.settled:
            return 0
        _, call, outputs = self.analysis.settled[node]
        return self.analysis.scope.declaration(node).flops(call, outputs)

    def _bytes(self, node: Node) -> int:
        return sum(tensor_bytes(self.analysis, name) or 0 for name in (*node.inputs, *node.outputs) if name)


def _live_bytes(analysis: Analysis) -> list[int]:
    """At each node, by the net's own order and shapes: a runtime's profile does not say."""
    changes = [0] * (len(analysis.net.nodes) + 2)
    for name, (first, last) in lifetimes(analysis).items():
        size = tensor_bytes(analysis, name) or 0
        changes[first] += size
        changes[last + 1] -= size
    return list(accumulate(changes))[1:]


def checked_seconds(number: str | float, per_second: float) -> float:
    """It raises `ValueError` for what is no time."""
    if not 0 <= float(number) < math.inf:
        raise ValueError(number)
    return float(number) / per_second
