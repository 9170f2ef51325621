"""Our metadata in an .armnn file. Arm NN has no place for free text, so it is a table of ours instead of JSON."""

from dataclasses import dataclass, field
from typing import Any

from opscope_engine import flat
from opscope_engine.formats.armnn.layers import Place
from opscope_engine.formats.metadata import Metadata, position_rows, positions_from
from opscope_engine.ops.armnn.table import DOMAIN

BINDING_ID = "layerBindingId"
_POSITION = ("kind", "name", "x", "y")


@dataclass(frozen=True, kw_only=True)
class MetadataTable(Metadata):
    """Arm NN names no tensors, so they go by their place here."""

    name: str = "net"
    opsets: dict[str, int] = field(default_factory=lambda: {DOMAIN: 1})
    names: dict[Place, str] = field(default_factory=dict)
    unscaled: set[Place] = field(default_factory=set)
    """Tensors for which the net states no quantisation, though Arm NN needs one."""
    scales: dict[Place, tuple[float, ...]] = field(default_factory=dict)
    """Those that the file has rounded to float32."""
    unset: dict[int, list[str]] = field(default_factory=dict)
    """By layer, the attributes or the binding id that the net leaves out, and the writer has filled in."""


def read_metadata(table: flat.Table | None) -> MetadataTable:
    if table is None:
        return MetadataTable()
    tensors = {(row["layer"], row["place"] or ""): row for row in table.listed("tensors")}
    return MetadataTable(
        name=table["name"] or "",
        opsets={row["domain"] or "": row["version"] for row in table.listed("opsets")},
        metadata={row["key"] or "": row["value"] or "" for row in table.listed("metadata")},
        positions=positions_from([row[key] for key in _POSITION] for row in table.listed("positions")),
        names={place: row["name"] for place, row in tensors.items() if row["name"]},
        unscaled={place for place, row in tensors.items() if row["unscaled"]},
        scales={place: tuple(row.listed("scales")) for place, row in tensors.items()},
        unset={row["layer"]: row.listed("unset") for row in table.listed("layers")},
    )


def metadata_fields(stated: MetadataTable) -> dict[str, Any] | None:
    if stated == MetadataTable():
        return None
    return {
        "name": stated.name,
        "opsets": [{"domain": domain, "version": version} for domain, version in stated.opsets.items()],
        "metadata": [{"key": key, "value": value} for key, value in stated.metadata.items()],
        "positions": [dict(zip(_POSITION, row, strict=True)) for row in position_rows(stated.positions)] or None,
        "tensors": [
            {
                "layer": place[0],
                "place": place[1],
                "name": stated.names.get(place),
                "unscaled": place in stated.unscaled,
                "scales": stated.scales.get(place),
            }
            for place in sorted({*stated.names, *stated.unscaled, *stated.scales})
        ],
        "layers": [{"layer": index, "unset": names} for index, names in stated.unset.items()],
    }
