"""A quantiser or a float16 converter makes several nodes of one layer. Here they are put back together."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from opscope_engine.analysis.compare.report.grades import GRADES, grade_of
from opscope_engine.analysis.compare.verdict.findings import Finding
from opscope_engine.analysis.compare.wiring import Wiring, only_changes_layout
from opscope_engine.graph import Node

_DYNAMIC = "DynamicQuantizeLinear"


@dataclass(frozen=True)
class Layer:
    name: str
    op: str
    """Both are those of the node that does the work."""
    nodes: tuple[str, ...]
    """That node and its plumbing, in run order."""


@dataclass(frozen=True)
class Group:
    """The findings of one layer."""

    name: str
    op: str
    theirs: str
    """The other side's name for it, if that is another."""
    nodes: tuple[str, ...]
    rows: tuple[int, ...]
    """The findings' places among all findings."""
    worst: int
    effect: float | None


def layers_of(wiring: Wiring, findings: Sequence[Finding]) -> tuple[Layer, ...]:
    """Those that have plumbing, or that answer for a later node's finding."""
    members: dict[Node, list[str]] = defaultdict(list)
    owners, named = _owners(wiring), {finding.layer for finding in findings if finding.layer != finding.node}
    for node in wiring.nodes:
        members[owners[node]].append(node.name)
    kept = {owner: nodes for owner, nodes in members.items() if len(nodes) > 1 or owner.name in named}
    return tuple(Layer(owner.name, owner.op, tuple(nodes)) for owner, nodes in kept.items())


def groups_of(findings: Sequence[Finding], layers: Sequence[Layer]) -> list[Group]:
    """In run order. Without plumbing, each finding is a group."""
    by_node = {name: layer for layer in layers for name in layer.nodes}
    members: dict[Layer | int, list[int]] = defaultdict(list)
    for row, finding in enumerate(findings):
        members[by_node.get(finding.layer or finding.node, row)].append(row)
    return [_group(key if isinstance(key, Layer) else None, rows, findings) for key, rows in members.items()]


def _group(layer: Layer | None, rows: Sequence[int], findings: Sequence[Finding]) -> Group:
    def badness(row: int) -> tuple[int, float]:
        own = findings[row].own
        return GRADES.index(grade_of(findings[row])), own.sqnr if own else -math.inf

    own, last = [findings[row] for row in rows], findings[rows[-1]]
    name, op = (layer.name, layer.op) if layer else (last.node or last.tensor, last.op)
    working = next((each for each in own if name in each.stretch), last)
    # A dump has only its tensor's name, which says nothing new if it is ours.
    is_renamed = working.partner != working.tensor and working.paired_by != "name"
    theirs = working.partner_layer or (working.partner if is_renamed else "")
    effect = min((each.effect for each in own if each.effect is not None), default=None)
    return Group(
        name,
        op,
        "" if theirs == name else theirs,
        layer.nodes if layer else (),
        tuple(rows),
        min(rows, key=badness),
        effect,
    )


def _owners(wiring: Wiring) -> dict[Node, Node]:
    """Plumbing belongs to the layer whose result it converts, or else to the first one that it feeds."""
    owners: dict[Node, Node] = {}
    for node in wiring.nodes:
        if not _is_plumbing(wiring, node):
            owners[node] = node
        elif node.op != _DYNAMIC and (owned := [each for each in _sources(wiring, node) if each in owners]):
            owners[node] = owners[owned[0]]
    for node in reversed(wiring.nodes):
        readers = (reader for name in node.outputs for reader in wiring.readers.get(name, ()))
        owners.setdefault(node, next((owners[reader] for reader in readers), node))
    return owners


def _is_plumbing(wiring: Wiring, node: Node) -> bool:
    if node.op == "Mul":
        # Dynamic quantisation multiplies two scales, and then an integer product by them.
        sources = _sources(wiring, node)
        products = [each for source in sources if source.op == "Cast" for each in _sources(wiring, source)]
        return any(each.op == _DYNAMIC for each in sources) or any(each.op.endswith("Integer") for each in products)
    is_conversion = wiring.families[node.name] == "Quantization" or node.op.lower() == "cast"
    return is_conversion or node.op == _DYNAMIC or only_changes_layout(node)


def _sources(wiring: Wiring, node: Node) -> list[Node]:
    return [wiring.producers[name] for name in wiring.varying_inputs(node) if name in wiring.producers]
