"""What every version of the format has in common: the root table's first field."""

from dataclasses import replace

from opscope_engine import flat
from opscope_engine.flat.schema import TableType

VERSION = 2
"""The newest. It added sequences and optionals."""


def schema() -> flat.Schema:
    return flat.bundled_schema("opsn")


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
        raise model.refusal("version", f"it states no format version; expected 1 to {VERSION}")
