"""Tensors that a format's own ops overwrite, and that its runtime keeps from one run to the next."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields, replace

from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration
from opscope_engine.tensors import Array


class Variables:
    """Those of one run, by name. `values` are what earlier runs left."""

    def __init__(self, values: Mapping[str, Array] | None = None) -> None:
        self.values = dict(values or {})
        self._is_first_run = not self.values
        self._initialised: set[Hashable] = set()

    def copy(self) -> "Variables":
        twin = Variables(self.values)
        twin._is_first_run, twin._initialised = self._is_first_run, set(self._initialised)
        return twin

    def is_due(self, initialiser: Hashable) -> bool:
        """True once, and only in the first run."""
        is_due = self._is_first_run and initialiser not in self._initialised
        self._initialised.add(initialiser)
        return is_due


@dataclass(frozen=True, eq=False)
class Updating(Declaration):
    """An op that overwrites the inputs at `updates`. Its expansion gives their new values after its outputs.

    No file has those as outputs. A run that needs them adds them to its own copy of the node.
    """

    updates: tuple[int, ...] = ()

    def infer(self, call: Call) -> tuple[Value, ...]:
        if len(call.wanted) != len(self.outputs) + len(self.updates):
            return super().infer(call)
        outputs = (*self.outputs, *(self.inputs[position] for position in self.updates))
        return Declaration.infer(replace(self, outputs=outputs), call)


def updating(declaration: Declaration, updates: tuple[int, ...]) -> Updating:
    return Updating(**{field.name: getattr(declaration, field.name) for field in fields(Declaration)}, updates=updates)
