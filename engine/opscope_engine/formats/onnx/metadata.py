"""What a net has and ONNX has no field for: canvas positions, binding ids and a tensor's own quantisation.

They travel as JSON in the graph's metadata, which runtimes ignore.
"""

import json
import math
from dataclasses import asdict, replace

from onnx import GraphProto

from opscope_engine.errors import FormatError, InvalidError
from opscope_engine.graph.arguments import checked_binding_id
from opscope_engine.graph.structure import Parts
from opscope_engine.tensors import Quantization, TensorInfo

_KEY = "opscope"


def put_notes(graph: GraphProto, parts: Parts) -> None:
    stated = sorted((parts.declared | parts.inputs).items())
    notes = {
        "positions": [[*place, *point] for place, point in sorted(parts.positions.items())],
        "binding_ids": {name: info.binding_id for name, info in stated if info.binding_id is not None},
        "quantization": {name: asdict(info.quantization) for name, info in stated if info.quantization},
    }
    if any(notes.values()):
        graph.metadata_props.add(key=_KEY, value=json.dumps({key: value for key, value in notes.items() if value}))


def take_notes(graph: GraphProto, parts: Parts) -> None:
    position = next((at for at, entry in enumerate(graph.metadata_props) if entry.key == _KEY), None)
    if position is None:
        return

    def state(name: str, **changes: object) -> None:
        infos = parts.inputs if name in parts.inputs else parts.declared
        infos[name] = replace(infos.get(name, TensorInfo()), **changes)  # type: ignore[arg-type]

    try:
        notes = json.loads(graph.metadata_props.pop(position).value)
        for kind, name, x, y in notes.get("positions", ()):
            if math.isfinite(x) and math.isfinite(y):
                parts.positions[str(kind), str(name)] = (float(x), float(y))
        for name, binding_id in notes.get("binding_ids", {}).items():
            state(name, binding_id=checked_binding_id(binding_id))
        for name, fields in notes.get("quantization", {}).items():
            state(name, quantization=Quantization(**fields))
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError, InvalidError) as error:
        raise FormatError(f"the metadata {_KEY!r} of graph {parts.name!r} is damaged: {error}") from None
