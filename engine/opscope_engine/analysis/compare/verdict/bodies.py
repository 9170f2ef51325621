"""The bodies of a suspect `If`, `Loop`, `Scan` or function call, as nets that can be compared in their turn."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.verdict.evidence import Evidence
from opscope_engine.analysis.compare.verdict.findings import Finding
from opscope_engine.analysis.compare.verdict.limits import GROSS
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.graph import Net, Node
from opscope_engine.graph.scope import Scope
from opscope_engine.graph.structure import Graph, Parts, free_names, from_parts, parts_of
from opscope_engine.tensors import Array, TensorInfo

_MOST_ITERATIONS = 1000
_MARGIN = 2.5


@dataclass(frozen=True, eq=False)
class Entry:
    """One pass through a body, on the other side's inputs."""

    node: str
    body: str
    iteration: int
    feeds: Mapping[str, Array]
    nets: Callable[[], tuple[Net, Net, dict[str, str]]]
    """Our body, the other side's, and the pairs of their inputs. They serve for every iteration."""


def entries(evidence: Evidence, tensor: str, watch: Watch) -> Iterator[Entry]:
    """For the stretch that ends in a tensor. There are none unless one of its nodes has bodies, on a side that runs."""
    wiring, other, pairs = evidence.wiring, evidence.other, evidence.pairs
    nodes, starts = wiring.stretch(tensor, pairs)
    their_nodes, _ = evidence.their_stretch(
        tensor, [name for name in starts if name in pairs], evidence.alignment.taken
    )
    controls, their_controls = _with_bodies(wiring, nodes), _with_bodies(other, their_nodes) if other else []
    if other is None or len(controls) != 1 or len(their_controls) > 1:
        return
    [node] = controls
    for name, iteration, tensors in islice(evidence.runner.entries(node, evidence.second, watch), _MOST_ITERATIONS):
        ours = _Body.of(wiring, node, name)
        # A converter may have put the body's nodes in the place of the call or the branch.
        theirs = _Body.of(other, their_controls[0], name) if their_controls else _Body.inlined(other, their_nodes)
        if ours is None or theirs is None or len(ours.carried) != len(theirs.carried):
            return
        feeds = {name: tensors[name] for name in (*ours.carried, *ours.varying)}
        yield Entry(node.name, name, iteration, feeds, partial(_nets, evidence, ours, theirs, tensors))


def pass_error(findings: Sequence[Finding], outputs: Sequence[str]) -> float:
    """What one pass through a body leaves in its worst output, as a share of that output's RMS."""
    ends = [each.inherited.sqnr for each in findings if each.tensor in outputs and each.inherited]
    return max((10 ** (-sqnr / 20) for sqnr in ends), default=0.0)


def is_rounding(outer: Finding, passes: float) -> bool:
    """Whether the summed errors of sound passes account for a stretch's. If not, there is a fault outside the body."""
    return outer.own is not None and 10 ** (-outer.own.sqnr / 20) < min(_MARGIN * passes, GROSS)


@dataclass(frozen=True, eq=False)
class _Body:
    wiring: Wiring
    graph: Graph
    opsets: Mapping[str, int]
    sources: Mapping[str, str]
    """For each tensor that it takes from outside as it is, the name out there."""

    @classmethod
    def of(cls, wiring: Wiring, node: Node, name: str) -> "_Body | None":
        scope = Scope.of(wiring.net)
        graphs, inner = scope.bodies(node)
        if name not in graphs:
            return None
        sources = {captured: captured for captured in free_names(graphs[name])}
        if scope.is_call(node):
            sources = dict(zip(graphs[name].inputs, filter(None, node.inputs), strict=True))
        return cls(wiring, graphs[name], inner.opsets, sources)

    @classmethod
    def inlined(cls, wiring: Wiring, nodes: list[Node]) -> "_Body | None":
        if not nodes:
            return None
        declared = parts_of(wiring.net).declared
        graph = Graph(Parts(outputs=wiring.results(nodes[-1]), nodes=nodes, declared=declared))
        return cls(wiring, graph, wiring.net.opsets, {name: name for name in free_names(graph)})

    @property
    def carried(self) -> list[str]:
        """The inputs that the node gives it anew in each iteration."""
        return [name for name in self.graph.inputs if name not in self.sources]

    @property
    def varying(self) -> list[str]:
        return [name for name, source in self.sources.items() if source not in self.wiring.steady]

    def net(self, inputs: Mapping[str, Array], constants: Mapping[str, Array]) -> Net:
        parts, outer = parts_of(self.graph), parts_of(self.wiring.net)
        stated = {name: self.wiring.net.tensors.get(source) for name, source in self.sources.items()} | parts.inputs
        scales = {name: info.quantization for name, info in stated.items() if info}
        whole = Parts(
            parts.name,
            inputs={
                name: TensorInfo((None,) * array.ndim, array.dtype, scales.get(name)) for name, array in inputs.items()
            },
            outputs=list(dict.fromkeys(parts.outputs)),
            constants={**constants, **parts.constants},
            nodes=list(parts.nodes),
            opsets=dict(self.opsets),
            functions=outer.functions,
            declared={name: info for name, info in parts.declared.items() if name not in inputs},
        )
        return from_parts(Net, whole)


def _nets(
    evidence: Evidence, ours: _Body, theirs: _Body, tensors: Mapping[str, Array]
) -> tuple[Net, Net, dict[str, str]]:
    given, constants = evidence.alignment.given, theirs.wiring.net.constants
    outside = {
        name: constants[source] if source in constants else given[source].values.stored
        for name, source in theirs.sources.items()
        if source in constants or source in given
    }
    their_names = {theirs.sources[name]: name for name in theirs.varying if name in outside}
    partners = {name: evidence.pairs.get(ours.sources[name]) for name in ours.varying}
    pairs = dict(zip(ours.carried, theirs.carried, strict=True))
    pairs |= {
        name: their_names.pop(pair.partner) for name, pair in partners.items() if pair and pair.partner in their_names
    }
    our_inputs = {name: tensors[name] for name in (*ours.carried, *ours.varying)}
    our_net = ours.net(our_inputs, {name: tensors[name] for name in ours.sources if name not in our_inputs})
    their_inputs = {partner: outside.get(partner, tensors[name]) for name, partner in pairs.items()}
    return (
        our_net,
        theirs.net(their_inputs, {name: array for name, array in outside.items() if name not in their_inputs}),
        pairs,
    )


def _with_bodies(wiring: Wiring, nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if wiring.families[node.name] == "Control"]
