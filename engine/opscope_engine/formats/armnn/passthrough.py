"""What a file holds that a run does not need. It travels among the extras of a net and its nodes, as JSON."""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any, TypeVar

from opscope_engine.errors import FormatError
from opscope_engine.graph.structure import Extras

_KEY = "armnn"


@dataclass(frozen=True)
class NetPassthrough:
    versions: dict[str, int] = field(default_factory=dict)
    """The feature versions. A net that is from no Arm NN file has none."""
    types: dict[str, str] = field(default_factory=dict)
    """By tensor, the data types that are not the usual one for their dtype."""


@dataclass(frozen=True)
class NodePassthrough:
    inline: list[str] = field(default_factory=list)
    """The fields of the layer that hold the node's last inputs."""
    base: dict[str, int] = field(default_factory=dict)
    """The layerType, if it is not the op's."""
    overrides: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By input slot, the TensorInfo that stands in for its source's."""


Passthrough = TypeVar("Passthrough", NetPassthrough, NodePassthrough)
_ITEM_TYPES = {"versions": int, "types": str, "inline": str, "base": int, "overrides": dict}


def packed(passthrough: NetPassthrough | NodePassthrough) -> dict[str, bytes]:
    filled = {name: value for name, value in asdict(passthrough).items() if value}
    return {_KEY: json.dumps(filled).encode()} if filled else {}


def unpacked(kind: type[Passthrough], extras: Extras) -> Passthrough:
    try:
        passthrough = kind(**json.loads(extras.get(_KEY, b"{}")))
        for name in (entry.name for entry in fields(kind)):
            value = getattr(passthrough, name)
            items = value.values() if isinstance(value, dict) else value
            if type(value) is not type(getattr(kind(), name)) or any(type(i) is not _ITEM_TYPES[name] for i in items):
                raise TypeError(name)
    except (ValueError, TypeError, RecursionError):
        raise FormatError("what was kept of its Arm NN file is damaged") from None
    return passthrough
