"""Signatures: the names by which callers know a subgraph's inputs and outputs. They follow the net through edits."""

from typing import Any

from opscope_engine.errors import FormatError
from opscope_engine.formats.tflite.passthrough import EXTRA, PLACE, file_bytes, opened
from opscope_engine.formats.tflite.tensors import Fields, tensor_names
from opscope_engine.graph import Net, signatures
from opscope_engine.graph.signatures import Signatures, heir, no_such_signature
from opscope_engine.graph.structure import Graph, copied, parts_of

_SIDES = ("inputs", "outputs")


def chosen(model: Fields, key: str | None) -> tuple[int, Signatures]:
    """The subgraph to open, and what the net says of signatures. Without a key it is the first, as in LiteRT."""
    entries, graphs = model.get("signature_defs", ()), model["subgraphs"]
    keys = [entry.get("signature_key", "") for entry in entries]
    indices = [entry.get("subgraph_index", 0) for entry in entries]
    if key is None and 0 not in indices:
        return 0, Signatures(keys)
    if key is not None and key not in keys:
        raise FormatError(no_such_signature(key, keys))
    at = indices.index(0) if key is None else keys.index(key)
    if (index := indices[at]) >= len(graphs):
        raise FormatError(f"its signature {key!r} names subgraph {index}, but the file has {len(graphs)}")
    names = dict(enumerate(tensor_names(tensor.get("name") for tensor in graphs[index]["tensors"])))
    aliases = {
        side: {end.get("name", ""): names.get(end.get("tensor_index", 0), "") for end in entries[at].get(side, ())}
        for side in _SIDES
    }
    tensors = {side: list(dict.fromkeys(names.get(end, "") for end in graphs[index].get(side, ()))) for side in _SIDES}
    return index, Signatures(keys, keys[at], aliases, tensors)


def place_of(graph: Graph, passthrough: Fields) -> int:
    """The index of the net's own subgraph."""
    text = parts_of(graph).extras.get(PLACE, b"0")
    if not text.isdigit() or len(text) > 9 or int(text) >= len(passthrough["subgraphs"]):
        raise FormatError("what was kept of its TFLite file is damaged: it lacks the net's own subgraph")
    return int(text)


def as_first_subgraph(net: Net) -> Net:
    """The net without its file's other signatures, for a runtime that is asked to run a file's first subgraph."""
    extras = parts_of(net).extras
    if PLACE not in extras or EXTRA not in extras:
        return net
    model = opened(extras[EXTRA])
    kept = {key: value for key, value in extras.items() if key not in (PLACE, signatures.EXTRA)}
    return copied(net, extras={**kept, EXTRA: file_bytes({"subgraphs": [model["subgraphs"][place_of(net, model)]]})})


def signatures_for(graph: Fields, index: int, passthrough: Fields) -> list[Fields] | None:
    """The file's signatures, where those of subgraph `index` list the inputs and outputs of `graph`."""
    old_graph = passthrough["subgraphs"][index]
    found = [
        signature
        if signature.get("subgraph_index", 0) != index
        else {**signature, **{side: _entries(signature, side, old_graph, graph) for side in _SIDES}}
        for signature in passthrough.get("signature_defs", ())
    ]
    return found or None


def _names(graph: Fields, side: str) -> dict[int, str]:
    tensors = graph["tensors"]
    return {index: tensors[index].get("name", "") for index in graph.get(side, ()) if 0 <= index < len(tensors)}


def _entries(signature: Fields, side: str, old_graph: Fields, graph: Fields) -> list[dict[str, Any]]:
    """A tensor keeps its alias, or inherits that of the one whose place it takes. A new one goes by its own name."""
    old, new = _names(old_graph, side), {name: index for index, name in _names(graph, side).items()}
    entries = [
        {**entry, "tensor_index": new[name]}
        for entry in signature.get(side, ())
        if (name := heir(old.get(entry.get("tensor_index", 0), ""), list(old.values()), list(new)))
    ]
    listed = {entry["tensor_index"] for entry in entries}
    added = [name for name, index in new.items() if index not in listed and name not in old.values()]
    return entries + [{"name": name, "tensor_index": new[name]} for name in added]
