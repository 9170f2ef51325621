"""From a `Net` to a TFLite file."""

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats import metadata
from opscope_engine.formats.descriptor import Chunks
from opscope_engine.formats.tflite.lowering import lowered
from opscope_engine.formats.tflite.passthrough import EXTRA, UNKNOWN_FIELD, VACANT, VERSION, file_chunks, opened
from opscope_engine.formats.tflite.signatures import signatures_for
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
        self._indices: dict[Graph, int] = {}
        self._metadata: dict[int, metadata.Metadata] = {}

    def model(self, net: Net) -> Fields:
        self._write(net, 0)
        graphs = list(self._graphs.values())
        while _is_vacant(graphs[-1]):
            graphs.pop()
        raw = metadata.encoded(self._metadata).encode()
        ours = [{"name": metadata.KEY, "buffer": np.frombuffer(raw, np.uint8)}] if raw else []
        return {
            **self._passthrough,
            "version": VERSION,
            "subgraphs": graphs,
            "metadata": [*self._passthrough["metadata"], *ours],
            "signature_defs": signatures_for(graphs[0], self._passthrough),
        }

    def _write(self, net: Net, index: int) -> None:
        writer = SubgraphWriter(net, _passthrough_of(net)["subgraphs"][0], self._place_body)
        self._graphs[index], self._metadata[index] = writer.written()

    def _place_body(self, body: Graph) -> int:
        assert isinstance(body, Net)
        if body not in self._indices:
            index = self._indices[body] = self._free.pop(0) if self._free else len(self._graphs)
            self._graphs[index] = VACANT
            self._write(lowered(body), index)
        return self._indices[body]
