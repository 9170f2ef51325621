"""A node's slots as the canvas shows them: those in use, and those that its op still offers."""

from collections.abc import Container, Sequence, Set
from typing import Literal, NamedTuple

from opscope_engine.errors import OpscopeError
from opscope_engine.graph import Analysis, Node
from opscope_engine.ops import Declaration, Slot

PORT_GAP = 15
NARROWEST_PORT_GAP = 10
WIDEST_PORT_GAP = 34
CORNER = 12


class Port(NamedTuple):
    """A `weight` is a constant without a box of its own. An empty port is `needed`, or else `spare`."""

    name: str
    tensor: str
    state: Literal["wired", "weight", "needed", "spare"]
    variadic: bool = False


def declaration_of(analysis: Analysis, node: Node) -> Declaration | None:
    try:
        return None if analysis.scope.is_call(node) else analysis.scope.declaration(node)
    except OpscopeError:
        return None


def input_ports(analysis: Analysis, node: Node, weights: Set[str] = frozenset()) -> tuple[Port, ...]:
    """By position. A variadic slot has one port more than it uses."""
    declaration, tensors = declaration_of(analysis, node), node.inputs
    slots = declaration.inputs if declaration else ()
    is_open = declaration is None or (bool(slots) and slots[-1].variadic)
    return tuple(_port(slots, tensors, at, weights) for at in range(max(len(slots), len(tensors) + is_open)))


def output_ports(analysis: Analysis, node: Node) -> tuple[Port, ...]:
    declaration, tensors = declaration_of(analysis, node), node.outputs
    slots = declaration.outputs if declaration else ()
    return tuple(_port(slots, tensors, at, ()) for at in range(max(len(slots), len(tensors))))


def _port(slots: Sequence[Slot], tensors: Sequence[str], position: int, weights: Container[str]) -> Port:
    tensor = tensors[position] if position < len(tensors) else ""
    name, needed, variadic = str(position), False, bool(slots) and slots[-1].variadic and position >= len(slots) - 1
    if variadic:
        index = position - len(slots) + 1
        name, needed = f"{slots[-1].name}[{index}]", index < slots[-1].minimum or position < len(tensors)
    elif position < len(slots):
        name, needed = slots[position].name, not slots[position].optional
    if tensor:
        return Port(name, tensor, "weight" if tensor in weights else "wired", variadic)
    return Port(name, "", "needed" if needed else "spare", variadic)


def drawn_ports(ports: tuple[Port, ...], width: int) -> tuple[tuple[str, int, str], ...]:
    """Each port's name, offset and state."""
    offsets = _offsets([port.state for port in ports], width)
    return tuple((port.name, offset, port.state) for port, offset in zip(ports, offsets, strict=True))


def _offsets(states: Sequence[str], width: int) -> Sequence[int]:
    """From the box's left edge. Wires spread about the middle, so that a chain is straight; the rest go right."""
    wired = [position for position, state in enumerate(states) if state in ("wired", "needed")]
    leading = min(wired[-1] + 1 if wired else 1, len(states))
    spread, trailing = _spread(leading, width), len(states) - leading
    gap = min(PORT_GAP, (width - CORNER - spread[-1]) // trailing) if trailing else PORT_GAP
    if gap < NARROWEST_PORT_GAP:
        return _spread(len(states), width)
    return spread + [width - CORNER - gap * back for back in reversed(range(trailing))]


def _spread(count: int, width: int) -> list[int]:
    gap = min(WIDEST_PORT_GAP, (width - 2 * CORNER) / max(count - 1, 1))
    return [round(width / 2 + gap * (position - (count - 1) / 2)) for position in range(count)]


def ports_at_fault(ports: Sequence[Port], cause: str) -> list[int]:
    """The connections that a node's fault is about: the ones that it names, or else all that are wired."""
    if any(port.state == "needed" for port in ports):
        return []
    named = [position for position, port in enumerate(ports) if port.tensor and repr(port.tensor) in cause]
    if named or "attribute" in cause or "unknown op" in cause:
        return named
    return [position for position, port in enumerate(ports) if port.state == "wired"]
