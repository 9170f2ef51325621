"""The ops of a domain, each declared by one function that expands it into core ops."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, TypeVar

from opscope_engine.errors import UnsupportedError
from opscope_engine.ops.attributes import Attribute, attribute_of
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, Slot
from opscope_engine.ops.expansion import Expand, Expansion, Term
from opscope_engine.ops.operands import NotKnownYet

_Function = TypeVar("_Function", bound=Expand)


class OpTable:
    def __init__(self) -> None:
        self.declarations: dict[str, Declaration] = {}

    def op(
        self,
        *names: str,
        family: str,
        inputs: str,
        outputs: str = "output",
        attributes: Mapping[str, Any] = MappingProxyType({}),
        reads: str = "",
        help: str = "",
    ) -> Callable[[_Function], _Function]:
        """Declare ops by their expansion, whose docstring is their help unless `help` is given.

        `inputs` and `outputs` name the slots, as in `"input filter bias?"`: `?` makes one optional, and `...` variadic.
        `reads` names the small inputs whose contents decide shapes. An attribute is given by its default, or as an
        `Attribute` where that does not tell its kind.
        """
        declared = {
            key: given if isinstance(given, Attribute) else attribute_of(given) for key, given in attributes.items()
        }

        def register(function: _Function) -> _Function:
            slots = _slots(inputs)
            slot_names = [slot.name for slot in slots]
            expand = _with_every_slot(function, slots)
            for name in names:
                self.declarations[name] = Declaration(
                    op=name,
                    family=family,
                    inputs=slots,
                    outputs=_slots(outputs),
                    attributes=MappingProxyType(declared),
                    shape_rule=lambda call: _output_values(call, Expansion(call, expand)),
                    flop_rule=lambda call, outputs: Expansion(call, expand).flops(),
                    reads=frozenset(map(slot_names.index, reads.split())),
                    help=help or inspect.getdoc(function) or "",
                    expand=expand,
                )
            return function

        return register


def _slots(text: str) -> tuple[Slot, ...]:
    """Each slot has a dtype of its own: the ops of the expansion check that they fit."""
    slots = []
    for word in text.split():
        name, optional = word.rstrip("?."), "?" in word
        slots.append(Slot(name, name, optional, "..." in word, mixed=True, minimum=int(not optional)))
    return tuple(slots)


def _with_every_slot(function: Expand, slots: Sequence[Slot]) -> Expand:
    count = sum(not slot.variadic for slot in slots)

    def expand(expansion: Expansion, *inputs: Term | None) -> Term | Sequence[Term | None]:
        try:
            return function(expansion, *inputs, *[None] * (count - len(inputs)))
        except NotKnownYet:
            return [Term() for _ in expansion.wanted]

    return expand


def _output_values(call: Call, expansion: Expansion) -> list[Value]:
    results = [*expansion.results, *[None] * len(call.wanted)]
    for position, wanted in enumerate(call.wanted):
        if wanted and results[position] is None:
            raise UnsupportedError(f"opscope does not compute its output {position}")
    return [Value(term.shape, term.dtype, term.data) if term else Value() for term in results[: len(call.wanted)]]
