"""What a file holds and a run does not need. It travels as JSON in the extras of a net and its nodes."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

from opscope_engine.errors import FormatError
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


Passthrough = TypeVar("Passthrough", NodePassthrough, NetPassthrough)


def packed(passthrough: NodePassthrough | NetPassthrough) -> dict[str, bytes]:
    return {_KEY: json.dumps(asdict(passthrough), separators=(",", ":")).encode()}


def unpacked(kind: type[Passthrough], extras: Extras) -> Passthrough:
    try:
        return kind(**json.loads(extras.get(_KEY, b"{}")))
    except (ValueError, TypeError, RecursionError):
        raise FormatError("the extras that the net kept of its .nb file are damaged") from None


def checksum(value: Mapping[str, Any]) -> int:
    return zlib.crc32(ascii(sorted(value.items())).encode())
