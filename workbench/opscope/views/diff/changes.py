"""Where on a graph each change of a diff lies."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opscope.state.document import Highlight, Selection, exists
from opscope_engine.graph import Analysis
from opscope_engine.graph.diff import Change
from opscope_engine.graph.scope import FUNCTION_BODY
from opscope_engine.graph.structure import tensors_read


@dataclass(frozen=True)
class Look:
    """A sign and a word go with each colour, so that none has to be told by its hue."""

    sign: str
    word: str
    colour: str


ADDED = Look("+", "added", "#009e73")
REMOVED = Look("−", "removed", "#d55e00")
CHANGED = Look("~", "changed", "#e69f00")
MOVED = Look("±", "weights", "#a56bd6")
LOOKS = (ADDED, REMOVED, CHANGED, MOVED)

_TENSORS = ("input", "output", "constant", "tensor")


def look_of(change: Change) -> Look:
    if change.kind == "changed":
        return MOVED if change.subject == "constant" else CHANGED
    return ADDED if change.kind == "added" else REMOVED


def tally(changes: Sequence[Change]) -> dict[Look, str]:
    """Such as "2 added", for each look that occurs."""
    counts = Counter(map(look_of, changes))
    moved = f"weight{'' if counts[MOVED] == 1 else 's'} moved"
    return {look: f"{counts[look]:,} {moved if look is MOVED else look.word}" for look in LOOKS if counts[look]}


def subject_of(change: Change) -> Selection | None:
    """The node or tensor that a change is about, if it is about one."""
    if change.subject == "node":
        return Selection("node", change.name, change.path)
    return Selection("tensor", change.name, change.path) if change.subject in _TENSORS else None


def counterpart(target: Selection, root: Analysis, others: Sequence[Analysis]) -> Selection | None:
    """The target if `root` has it. For a node of one of `others` only, the nearest shared tensor above it."""
    if exists(root, target):
        return target
    graph = next((other.inside(target.path) for other in others if exists(other, target)), None)
    if graph is None or target.kind != "node":
        return None
    wanted: set[str] = set()
    for node in reversed(graph.net.nodes):
        if node.name == target.name or wanted.intersection(node.outputs):
            for name in tensors_read(node):
                if name not in graph.net.constants and exists(root, tensor := Selection("tensor", name, target.path)):
                    return tensor
                wanted.add(name)
    return None


def callers_of(root: Analysis, function: str) -> Iterator[Selection]:
    """`function` is named as a diff names it: with its domain, and its overload if it has one."""
    for path, graph in root.everywhere():
        for node in graph.net.nodes:
            called = ".".join(filter(None, (node.domain, node.op, node._overload)))
            if called == function and (node.name, FUNCTION_BODY) in graph.bodies:
                yield Selection("node", node.name, path)


def highlights_of(changes: Sequence[Change], root: Analysis, absent: Look) -> dict[Selection, Highlight]:
    """The marks on one of the two nets. `absent` is the look of what only the other one has."""
    bearers = _bearers(root)
    found: dict[Selection, list[Change]] = defaultdict(list)
    for change in changes:
        subject = subject_of(change)
        if look_of(change) is absent:
            continue
        if change.subject == "function":
            targets = list(callers_of(root, change.name))
        elif subject is None or not exists(root, subject):
            targets = []
        elif change.subject in ("constant", "tensor"):
            # A weight that comes or goes does so with a change of its reader, which is marked already.
            targets = bearers[subject] if change.kind == "changed" else []
        else:
            targets = [subject]
        for target in targets:
            found[target].append(change)
    return {target: _highlight(own) for target, own in found.items()}


def _bearers(root: Analysis) -> dict[Selection, list[Selection]]:
    """A weight is drawn as a part of each node that reads it, and a computed tensor of the node that writes it."""
    bearers = defaultdict(list)
    for path, graph in root.everywhere():
        constants = graph.net.constants
        for node in graph.net.nodes:
            for name in (*node.outputs, *(name for name in tensors_read(node) if name in constants)):
                bearers[Selection("tensor", name, path)].append(Selection("node", node.name, path))
    return bearers


def _highlight(changes: Sequence[Change]) -> Highlight:
    look = min(map(look_of, changes), key=LOOKS.index)
    legend = f"{look.sign} {'weights moved' if look is MOVED else look.word}"
    return Highlight(look.colour, f"{look.sign} {look.word}", "\n".join(map(str, changes)), legend)
