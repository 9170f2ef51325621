"""What every version of the format has in common: the identifier, and the root table's first field."""

from dataclasses import replace

from opscope_engine import flat
from opscope_engine.flat.schema import TableType

IDENTIFIER = b"OPSN"
VERSION = 1


def schema() -> flat.Schema:
    return flat.bundled_schema("opsn")


def recognises(data: flat.Buffer) -> bool:
    """One wrong byte in the identifier is damage, not another format. In ONNX, these bytes are the producer's name."""
    head = bytes(data[:8])
    if head[:1] + head[2:3] == b"\x08\x12":
        return False
    return sum(found == right for found, right in zip(head[4:], IDENTIFIER, strict=False)) >= 3


def check_version(data: flat.Buffer) -> None:
    """Comes before the verifier, to which a newer file might look damaged."""
    full = schema()
    model = flat.view(data, replace(full, root=TableType(full.root.name, {"version": full.root.fields["version"]})))
    if model["version"] > VERSION:
        raise model.refusal(
            "version",
            f"it is in version {model['version']} of the .opsn format, from a newer opscope. "
            f"This one reads up to version {VERSION}: upgrade opscope to open it",
        )
    if not model["version"]:
        raise model.refusal("version", f"it states no format version; expected {VERSION}")
