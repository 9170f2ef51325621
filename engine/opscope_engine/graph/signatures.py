"""A file's entry points, and the names by which callers know the inputs and outputs of the one that a net is."""

import json
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Literal

from opscope_engine.graph.structure import Graph, parts_of

EXTRA = "signatures"


@dataclass(frozen=True)
class Signatures:
    keys: list[str] = field(default_factory=list)
    opened: str | None = None
    aliases: dict[str, dict[str, str]] = field(default_factory=dict)
    """For "inputs" and "outputs": the tensor for each of the opened signature's names."""
    tensors: dict[str, list[str]] = field(default_factory=dict)
    """For each of the two, the tensors as the file lists them."""

    def encoded(self) -> bytes:
        return json.dumps(asdict(self), separators=(",", ":")).encode()


def signatures_of(graph: Graph) -> Signatures:
    return _decoded(parts_of(graph).extras.get(EXTRA, b"{}"))


@lru_cache(maxsize=16)
def _decoded(extra: bytes) -> Signatures:
    """A damaged extra costs only the names: a save takes the signatures from the format's own."""
    try:
        found = Signatures(**json.loads(extra))
        return Signatures(
            list(map(str, found.keys)),
            None if found.opened is None else str(found.opened),
            {side: {alias: str(name) for alias, name in names.items()} for side, names in found.aliases.items()},
            {side: list(map(str, names)) for side, names in found.tensors.items()},
        )
    except (ValueError, TypeError, AttributeError, RecursionError):
        return Signatures()


def heir(name: str, old: list[str], new: list[str]) -> str | None:
    """After edits, the input or output of that name, or else the new one that stands in its place."""
    if name in new:
        return name
    successor = dict(zip(old, new, strict=True)).get(name) if len(old) == len(new) else None
    return None if successor in old else successor


def aliases(graph: Graph, side: Literal["inputs", "outputs"]) -> dict[str, str]:
    """The tensor for each name in the signature. A tensor's own name goes before another's alias."""
    found, present = signatures_of(graph), list(getattr(parts_of(graph), side))
    return {
        alias: tensor
        for alias, name in found.aliases.get(side, {}).items()
        if alias not in present and (tensor := heir(name, found.tensors.get(side, []), present))
    }


def signature_names(graph: Graph) -> dict[str, str]:
    """The alias of each input or output that has one."""
    return {
        name: alias for side in (aliases(graph, "inputs"), aliases(graph, "outputs")) for alias, name in side.items()
    }


def labels(graph: Graph, side: Literal["inputs", "outputs"]) -> dict[str, str]:
    """For each input or output that has an alias: what to show beside it."""
    return {name: f"{alias!r} in the signature" for alias, name in aliases(graph, side).items()}


def no_such_signature(key: object, keys: list[str]) -> str:
    return f"it has no signature {key!r}; " + (f"choose from {', '.join(map(repr, keys))}" if keys else "it has none")
