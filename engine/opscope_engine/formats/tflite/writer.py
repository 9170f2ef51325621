"""From a `Net` to a TFLite file."""

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats import metadata
from opscope_engine.formats.descriptor import Chunks
from opscope_engine.formats.tflite.lowering import lowered
from opscope_engine.formats.tflite.memory_plan import is_outdated_plan
from opscope_engine.formats.tflite.passthrough import EXTRA, UNKNOWN_FIELD, VACANT, VERSION, file_chunks, opened
from opscope_engine.formats.tflite.signatures import place_of, signatures_for
from opscope_engine.formats.tflite.subgraph_writer import SubgraphWriter
from opscope_engine.formats.tflite.tensors import Fields
from opscope_engine.formats.tflite.trailer import moved_archive
from opscope_engine.graph import Net
from opscope_engine.graph.structure import Graph, parts_of

_NEW_MODEL: Fields = {"description": "opscope", "subgraphs": [{"tensors": []}], "metadata": []}


def write(net: Net) -> Chunks:
    parts = parts_of(net := lowered(net))
    if UNKNOWN_FIELD in parts.extras:
        place = parts.extras[UNKNOWN_FIELD].decode(errors="replace")
        raise FormatError(f"its file came from a newer TFLite, and a save would lose {place}")
    if parts.nested:
        raise FormatError("a subgraph cannot be saved without the net around it")
    if parts.overridable:
        raise FormatError(f"TFLite has no constant that a feed can stand in for, such as {parts.overridable[0]!r}")
    return file_chunks(_ModelWriter(_passthrough_of(net)).model(net), moved_archive(parts.extras.get(EXTRA, b""), 0))


def _passthrough_of(graph: Graph) -> Fields:
    extra = parts_of(graph).extras.get(EXTRA)
    return opened(extra) if extra else _NEW_MODEL


def _is_vacant(graph: Fields) -> bool:
    return graph.keys() == VACANT.keys() and not any(graph.values())


class _ModelWriter:
    """Subgraphs that were only kept stay at their indices. Those of nodes fill the vacant places, and then new ones."""

    def __init__(self, passthrough: Fields) -> None:
        self._passthrough, self._graphs = passthrough, dict(enumerate(passthrough["subgraphs"]))
        self._free = [index for index, graph in self._graphs.items() if index and _is_vacant(graph)]
        self._initialisers = {
            index
            for index, graph in self._graphs.items()
            if index and graph.get("operators") and not graph.get("inputs") and not graph.get("outputs")
        }
        self._indices: dict[Graph, int] = {}
        self._metadata: dict[int, metadata.Metadata] = {}

    def model(self, net: Net) -> Fields:
        own = place_of(net, self._passthrough)
        self._keep_metadata()
        self._write(net, _passthrough_of(net)["subgraphs"][own], own)
        graphs = list(self._graphs.values())
        while _is_vacant(graphs[-1]):
            graphs.pop()
        raw = metadata.encoded(dict(sorted(self._metadata.items()))).encode()
        ours = [{"name": metadata.KEY, "buffer": np.frombuffer(raw, np.uint8)}] if raw else []
        return {
            **self._passthrough,
            "version": VERSION,
            "subgraphs": graphs,
            "metadata": [
                *(
                    entry
                    for entry in self._passthrough["metadata"]
                    if entry.get("name") != metadata.KEY and not is_outdated_plan(entry, graphs)
                ),
                *ours,
            ],
            "signature_defs": signatures_for(graphs[own], own, self._passthrough),
        }

    def _keep_metadata(self) -> None:
        """Ours, of the subgraphs that were only kept."""
        for entry in self._passthrough["metadata"]:
            if entry.get("name") == metadata.KEY:
                with metadata.damage_in():
                    for index in self._graphs.keys() - self._free:
                        self._metadata[index] = metadata.decoded(entry["buffer"].tobytes(), index)

    def _write(self, net: Net, old_graph: Fields, index: int) -> None:
        writer = SubgraphWriter(net, old_graph, self._place_body)
        self._graphs[index], self._metadata[index] = writer.written()

    def _place_body(self, body: Graph, shared_at: int | None) -> int:
        """LiteRT runs an initialiser once for each index. So one that other signatures call too keeps its own."""
        assert isinstance(body, Net)
        if body not in self._indices:
            if shared_at is not None and shared_at in self._initialisers:
                self._initialisers.remove(index := shared_at)
            else:
                index = self._free.pop(0) if self._free else len(self._graphs)
            self._indices[body], self._graphs[index] = index, VACANT
            self._write(lowered(body), _passthrough_of(body)["subgraphs"][0], index)
        return self._indices[body]
