"""Where a run that continues should pause."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from opscope.state.stepping.history import History, Path
from opscope_engine.errors import InvalidError
from opscope_engine.graph import Analysis, Node


@dataclass(frozen=True, order=True)
class Breakpoint:
    """On the node `name` in the graph at `path`, on every node whose op is `name`, or on the first NaN or Inf."""

    kind: Literal["node", "op", "nonfinite"]
    name: str = ""
    path: Path = ()


NONFINITE = Breakpoint("nonfinite")


def all_nodes(analysis: Analysis, path: Path = ()) -> Iterator[tuple[Path, Node]]:
    """Every node with the path to its graph, outer graphs first."""
    return ((inner, node) for inner, graph in analysis.everywhere(path) for node in graph.net.nodes)


def on_node(analysis: Analysis, name: str) -> list[Breakpoint]:
    """The top-level node of this name or, failing that, each such node in a subgraph."""
    paths = [path for path, node in all_nodes(analysis) if node.name == name]
    if not paths:
        raise InvalidError(unknown_name("node", name, (node.name for _, node in all_nodes(analysis))))
    return [Breakpoint("node", name, path) for path in ([()] if () in paths else paths)]


def on_op(analysis: Analysis, op: str) -> Breakpoint:
    ops = {node.op for _, node in all_nodes(analysis)}
    if not isinstance(op, str) or op not in ops:
        raise InvalidError(unknown_name("op", op, ops))
    return Breakpoint("op", op)


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    close = get_close_matches(str(name), set(known), n=3)
    hint = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
    return f"this net has no {kind} {name!r}.{hint}"


def reason_to_pause(breakpoints: frozenset[Breakpoint], history: History, index: int) -> str:
    """Why the run pauses at this moment, or nothing."""
    moment = history.moments[index]
    place = moment.place
    if place.done:
        kinds = history.new_nonfinite(index) if NONFINITE in breakpoints else ()
        return f"First {' and '.join(sorted(kinds, reverse=True))}" if kinds else ""
    if Breakpoint("node", place.node, place.path) in breakpoints:
        return "Breakpoint"
    if Breakpoint("op", moment.info.op) in breakpoints:
        return f"Breakpoint on {moment.info.op}"
    return ""


def may_pause_inside(breakpoints: frozenset[Breakpoint], analysis: Analysis, path: Path) -> bool:
    """Whether a breakpoint lies in the subgraph at `path`, at any depth."""
    if not breakpoints:
        return False
    return NONFINITE in breakpoints or any(
        Breakpoint("node", node.name, inner) in breakpoints or Breakpoint("op", node.op) in breakpoints
        for inner, node in all_nodes(analysis.inside(path), path)
    )
