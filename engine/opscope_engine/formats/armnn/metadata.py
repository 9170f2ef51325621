"""Our own table in a file: what a net has, and Arm NN has no field for."""

from dataclasses import dataclass, field
from typing import Any

from opscope_engine import flat
from opscope_engine.formats.armnn.layers import Place
from opscope_engine.formats.positions import position_rows, positions_from
from opscope_engine.ops.armnn.table import DOMAIN

USUAL_NAME = "net"
USUAL_OPSETS = {DOMAIN: 1}
BINDING_ID = "layerBindingId"
_POSITION = ("kind", "name", "x", "y")


@dataclass(frozen=True)
class Notes:
    name: str = USUAL_NAME
    opsets: dict[str, int] = field(default_factory=USUAL_OPSETS.copy)
    metadata: dict[str, str] = field(default_factory=dict)
    positions: dict[tuple[str, str], tuple[float, float]] = field(default_factory=dict)
    names: dict[Place, str] = field(default_factory=dict)
    unscaled: set[Place] = field(default_factory=set)
    """Tensors for which the net states no quantisation, though Arm NN needs one."""
    scales: dict[Place, tuple[float, ...]] = field(default_factory=dict)
    """Those that the file has rounded to float32."""
    unset: dict[int, list[str]] = field(default_factory=dict)
    """By layer, the attributes or the binding id that the net leaves out, and the writer has filled in."""


def read_notes(table: flat.Table | None) -> Notes:
    if table is None:
        return Notes()
    tensors = {(note["layer"], note["place"] or ""): note for note in table.listed("tensors")}
    return Notes(
        table["name"] or "",
        {note["domain"] or "": note["version"] for note in table.listed("opsets")},
        {note["key"] or "": note["value"] or "" for note in table.listed("metadata")},
        positions_from([note[key] for key in _POSITION] for note in table.listed("positions")),
        {place: note["name"] for place, note in tensors.items() if note["name"]},
        {place for place, note in tensors.items() if note["unscaled"]},
        {place: tuple(note.listed("scales")) for place, note in tensors.items()},
        {note["layer"]: note.listed("unset") for note in table.listed("layers")},
    )


def notes_table(notes: Notes) -> dict[str, Any] | None:
    if notes == Notes():
        return None
    return {
        "name": notes.name,
        "opsets": [{"domain": domain, "version": version} for domain, version in notes.opsets.items()],
        "metadata": [{"key": key, "value": value} for key, value in notes.metadata.items()],
        "positions": [dict(zip(_POSITION, row, strict=True)) for row in position_rows(notes.positions)] or None,
        "tensors": [
            {
                "layer": place[0],
                "place": place[1],
                "name": notes.names.get(place),
                "unscaled": place in notes.unscaled,
                "scales": notes.scales.get(place),
            }
            for place in sorted({*notes.names, *notes.unscaled, *notes.scales})
        ],
        "layers": [{"layer": index, "unset": names} for index, names in notes.unset.items()],
    }
