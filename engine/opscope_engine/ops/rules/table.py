"""What opscope adds to ONNX's signature of an op. Each family's file enters its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from opscope_engine.ops.declarations import FlopRule, ShapeRule

_Function = TypeVar("_Function", bound=ShapeRule)


@dataclass(frozen=True)
class Rule:
    infer: ShapeRule
    family: str
    flops: FlopRule | None = None
    reads: tuple[str, ...] = ()
    """ONNX's names for the inputs whose contents it needs. Unlike positions, these hold across opsets."""
    random: bool = False


RULES: dict[str, Rule] = {}


def rule(
    *ops: str, family: str, flops: FlopRule | None = None, reads: tuple[str, ...] = (), random: bool = False
) -> Callable[[_Function], _Function]:
    """Declare ONNX ops by their shape rule. Leave out `flops` for those that only move or make values."""

    def register(function: _Function) -> _Function:
        RULES.update(dict.fromkeys(ops, Rule(function, family, flops, reads, random)))
        return function

    return register
