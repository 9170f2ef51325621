"""What a file holds and a run does not need. It travels as JSON in the extras of a net and its nodes."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

from opscope_engine.errors import FormatError
from opscope_engine.formats.paddle.program import is_attr
from opscope_engine.graph.structure import Extras

_KEY = "nb"


@dataclass(frozen=True)
class NodePassthrough:
    hidden: dict[str, Any] = field(default_factory=dict)
    """The type and value of each bookkeeping attribute."""
    types: dict[str, str] = field(default_factory=dict)
    """The wire type of each attribute that the node shows."""
    checksum: int | None = None
    """Of those attributes, to tell whether they have been edited."""
    is_target: bool = False

    def is_sound(self) -> bool:
        return _are_attrs(self.hidden) and all(isinstance(kind, str) for kind in self.types.values())


@dataclass(frozen=True)
class NetPassthrough:
    meta_version: int = 2
    tool_version: str = "v2.13-rc"
    is_for_arm: bool = False
    program: dict[str, Any] = field(default_factory=dict)
    """The ProgramDesc, without the variables and ops of its first block."""
    variables: dict[str, Any] = field(default_factory=dict)
    """The VarDescs that say more than a shape and a dtype."""
    ends: dict[str, Any] = field(default_factory=dict)
    """The attributes of each `feed NAME` and `fetch NAME`."""
    file_names: dict[str, str] = field(default_factory=dict)
    """Where other blocks may refer to it: the variable that each renamed tensor was written to."""
    wiring: int | None = None
    """A checksum of how the file's nodes were connected."""

    def is_sound(self) -> bool:
        """What the writer reads itself. The FlatBuffer's builder checks the rest."""
        tables = [variable["type"].get("lod_tensor", {}) for variable in self.variables.values()]
        tables += [self.program["blocks"][0]] if self.program else []
        texts = [self.tool_version, *self.file_names.values()]
        return (
            self.meta_version in (1, 2)
            and all(isinstance(table, dict) for table in tables)
            and all(isinstance(text, str) for text in texts)
            and all(map(_are_attrs, self.ends.values()))
        )


def _are_attrs(attrs: Mapping[str, Any]) -> bool:
    return all(is_attr(*attr) for attr in attrs.values())


Passthrough = TypeVar("Passthrough", NodePassthrough, NetPassthrough)


def packed(passthrough: NodePassthrough | NetPassthrough) -> dict[str, bytes]:
    return {_KEY: json.dumps(asdict(passthrough), separators=(",", ":")).encode()}


def unpacked(kind: type[Passthrough], extras: Extras) -> Passthrough:
    try:
        passthrough = kind(**json.loads(extras.get(_KEY, b"{}")))
        if passthrough.is_sound():
            return passthrough
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        pass
    raise FormatError("the extras that the net kept of its .nb file are damaged")


def checksum(value: Mapping[str, Any]) -> int:
    return zlib.crc32(ascii(sorted(value.items())).encode())
