"""Between an op's named slots and a node's inputs and outputs, which go by position.

A slot that opscope does not know goes last, and gives the node an attribute such as `input Mask`, with its positions.
That attribute is unknown too, so the node is annotated.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import zip_longest

from opscope_engine.errors import FormatError
from opscope_engine.ops import Slot


def _member(slot: Slot) -> tuple[str, int]:
    name, _, index = slot.name.removesuffix("]").partition("[")
    return name, int(index or 0)


def by_position(
    side: str, declared: Sequence[Slot], bound: Mapping[str, list[str]]
) -> tuple[tuple[str, ...], dict[str, tuple[int, ...]]]:
    """The tensors in the declared order, and the attributes for those that have no place in it."""
    left = {name: list(tensors) for name, tensors in bound.items()}
    tensors: list[str] = []
    for slot in declared:
        if slot.variadic:
            lists = [left.pop(name, []) for name in slot.name.split("/")]
            tensors += [tensor for turn in zip_longest(*lists, fillvalue="") for tensor in turn]
        else:
            waiting = left.get(_member(slot)[0])
            tensors.append(waiting.pop(0) if waiting else "")
    while tensors and not tensors[-1]:
        tensors.pop()
    strangers = {}
    for name, rest in left.items():
        if rest:
            tensors += [""] * (sum(not slot.variadic for slot in declared) - len(tensors))
            strangers[f"{side} {name}"] = tuple(range(len(tensors), len(tensors) + len(rest)))
            tensors += rest
    return tuple(tensors), strangers


def is_stranger(name: str, value: object) -> bool:
    is_positions = isinstance(value, tuple) and all(isinstance(position, int) for position in value)
    return is_positions and name.startswith(("input ", "output "))


def by_slot(
    side: str, declared: Sequence[Slot], tensors: Sequence[str], attrs: Mapping[str, object]
) -> dict[str, list[str]]:
    strangers = {
        position: name.removeprefix(f"{side} ")
        for name, value in attrs.items()
        if name.startswith(f"{side} ") and isinstance(value, tuple) and is_stranger(name, value)
        for position in value
    }
    bound = defaultdict(list)
    for position, tensor in enumerate(tensors):
        if not tensor:
            continue
        if position in strangers:
            name = strangers[position]
        elif position >= len(declared) - 1 and declared and declared[-1].variadic:
            names = declared[-1].name.split("/")
            name = names[(position - len(declared) + 1) % len(names)]
        elif position < len(declared):
            name = _member(declared[position])[0]
        else:
            raise FormatError(f"nothing says which of the op's slots its {side} {tensor!r} belongs in")
        bound[name].append(tensor)
    return dict(bound)
