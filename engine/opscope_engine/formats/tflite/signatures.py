"""Signatures: the names by which callers know a subgraph's inputs and outputs. They follow the net through edits."""

from typing import Any

from opscope_engine.formats.tflite.tensors import Fields


def signatures_for(graph: Fields, passthrough: Fields) -> list[Fields] | None:
    """The file's signatures, where those of the first subgraph list the inputs and outputs of `graph`."""
    old_graph = passthrough["subgraphs"][0]
    signatures = [
        signature
        if signature.get("subgraph_index")
        else {**signature, **{side: _entries(signature, side, old_graph, graph) for side in ("inputs", "outputs")}}
        for signature in passthrough.get("signature_defs", ())
    ]
    return signatures or None


def _names(graph: Fields, side: str) -> dict[int, str]:
    tensors = graph["tensors"]
    return {index: tensors[index].get("name", "") for index in graph.get(side, ()) if 0 <= index < len(tensors)}


def _entries(signature: Fields, side: str, old_graph: Fields, graph: Fields) -> list[dict[str, Any]]:
    """A tensor keeps its alias, or inherits that of the one whose place it takes. A new one goes by its own name."""
    old, new = _names(old_graph, side), {name: index for index, name in _names(graph, side).items()}
    heirs = dict(zip(old.values(), new, strict=True)) if len(old) == len(new) else {}
    entries = []
    for entry in signature.get(side, ()):
        name = old.get(entry.get("tensor_index", 0), "")
        if name not in new and heirs.get(name) not in old.values():
            name = heirs.get(name, "")
        if name in new:
            entries.append({**entry, "tensor_index": new[name]})
    listed = {entry["tensor_index"] for entry in entries}
    added = [name for name, index in new.items() if index not in listed and name not in old.values()]
    return entries + [{"name": name, "tensor_index": new[name]} for name in added]
