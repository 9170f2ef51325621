"""The table of shape rules. Each family's file enters its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from opscope_engine.ops.declarations import ShapeRule

_Function = TypeVar("_Function", bound=ShapeRule)


@dataclass(frozen=True)
class Rule:
    infer: ShapeRule
    reads: tuple[str, ...]
    """ONNX's names for the inputs whose contents it needs. Unlike positions, these hold across opsets."""


RULES: dict[str, Rule] = {}


def rule(*ops: str, reads: tuple[str, ...] = ()) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        for op in ops:
            RULES[op] = Rule(function, reads)
        return function

    return register
