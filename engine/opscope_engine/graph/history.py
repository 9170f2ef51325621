"""Where a net came from, and the calls that have changed it since."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from opscope_engine.graph.structure import Graph, Node, copied
from opscope_engine.tensors import frozen_copy


@dataclass(frozen=True)
class Origin:
    """A file that held this very net, for as long as `stamp` is the file's."""

    path: Path
    stamp: tuple[int, ...] | None
    metadata: Mapping[str, str]

    def is_unchanged(self) -> bool:
        return self.stamp is not None and self.stamp == file_stamp(self.path)


def file_stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass(frozen=True, eq=False)
class Edit:
    """A call of one of `Net`'s methods."""

    method: str
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Fit:
    """The shapes around a node with hard-coded sizes, from when those last fitted its input."""

    sizes: tuple[int, ...]
    source: tuple[int, ...]
    result: tuple[int, ...]
    batch: int = 0
    """The first size of the net's first input."""


@dataclass(frozen=True, eq=False)
class History:
    origin: Origin | None = None
    edits: tuple[Edit, ...] = ()
    """Since the origin. Without one there is nothing to replay them on, and none are kept."""
    former_names: Mapping[str, str] = field(default_factory=dict)
    """`Net.output` may rename a tensor; the name that `add` returned for it goes on working."""
    fits: Mapping[str, Fit] = field(default_factory=dict)

    def after(self, method: str, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> "History":
        if self.origin is None:
            return self
        return replace(self, edits=(*self.edits, Edit(method, _kept(arguments), _kept(keywords))))


def _kept(value: Any) -> Any:
    """A copy of an argument that its giver cannot change afterwards."""
    if isinstance(value, Graph):
        return copied(value)
    if isinstance(value, Node):
        return value.name
    if isinstance(value, Mapping):
        return {key: _kept(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_kept, value))
    if isinstance(value, list | range | set | frozenset):
        return list(map(_kept, value))
    if hasattr(value, "__array__") and not isinstance(value, type | np.generic):
        return frozen_copy(np.asarray(value))
    return value
