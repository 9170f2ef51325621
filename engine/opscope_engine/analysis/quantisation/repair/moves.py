"""One change to a plan."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from opscope_engine.analysis.quantisation.grids import Grid
from opscope_engine.analysis.quantisation.model import Model, Weight
from opscope_engine.analysis.quantisation.plan import Plan, with_floats
from opscope_engine.tensors import Array


@dataclass(frozen=True)
class Change:
    layer: str
    kind: str
    """"per-channel", "weights", "bias", "range", "equalise", "16-bit" or "float"."""
    text: str


@dataclass(frozen=True, eq=False)
class Move:
    changes: tuple[Change, ...]
    worth: float = 0.0
    """The noise that it is expected to remove."""
    grids: Mapping[str, Grid] = field(default_factory=dict)
    weights: Mapping[str, Weight] = field(default_factory=dict)
    widened: Mapping[str, Grid | None] = field(default_factory=dict)
    floats: tuple[str, ...] = ()
    gains: Mapping[str, Array] = field(default_factory=dict)
    """What equalising multiplies an activation by."""


def _standing(moves: Iterable[Move]) -> list[Move]:
    """Equalising changes what a tensor means, so it overrides whatever else was meant for it or its layers."""
    moves = list(moves)
    taken = {name for move in moves if move.gains for name in (*move.grids, *move.weights)}
    return [move for move in moves if move.gains or taken.isdisjoint((*move.grids, *move.weights))]


def plan_of(model: Model, moves: Iterable[Move]) -> Plan:
    """A later move overrides an earlier one, but float overrides all."""
    plan, floats = Plan(), list[str]()
    for move in _standing(moves):
        plan = replace(
            plan,
            grids={**plan.grids, **move.grids},
            weights={**plan.weights, **move.weights},
            widened={**plan.widened, **move.widened},
        )
        floats += move.floats
    return with_floats(model, plan, floats)


def float_move(layers: Iterable[str], worth: float = 0.0) -> Move:
    names = tuple(layers)
    return Move(tuple(Change(name, "float", "kept in float") for name in names), worth, floats=names)


def changes_of(moves: Iterable[Move]) -> tuple[Change, ...]:
    """Without those that a layer's being float has overtaken."""
    changes = dict.fromkeys(change for move in _standing(moves) for change in move.changes)
    floats = {change.layer for change in changes if change.kind == "float"}
    return tuple(each for each in changes if each.kind in ("float", "range", "equalise") or each.layer not in floats)
