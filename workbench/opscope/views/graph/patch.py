"""A scene for the browser, as its difference from one that is there already. `graph/patch.ts` puts it together."""

import json
from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import NamedTuple

from opscope.views.graph.scene import Json

MOST_NEW = 0.25
"""A scene with a larger share of new items is sent whole, and is the base of the next ones."""


class _Kind(NamedTuple):
    key: Callable[[Json], Hashable]
    """Finds the item of the base that another may equal."""
    indices: tuple[str, str]
    """The fields that an edit shifts, though the item looks the same."""


_KINDS = {
    "boxes": _Kind(itemgetter("name", "x", "y"), ("first", "last")),
    "edges": _Kind(lambda edge: tuple(edge["path"]), ("from", "to")),
}


class Patcher:
    """`base` is a whole scene, as JSON. A patch is a scene in which a box or edge may be `[number, index, index]`.

    That stands for the base's item of this number, with these two indices. A patch needs no earlier patch.
    It names its base's version, since a message can be lost on the way.
    """

    def __init__(self) -> None:
        self.base, self._version = b"", 0
        self._items: dict[str, dict[Hashable, tuple[int, Json]]] = {name: {} for name in _KINDS}

    def patch(self, scene: Json) -> bytes:
        """It is empty if `scene` has become the base."""
        lists = {name: _shortened(scene[name], self._items[name], kind) for name, kind in _KINDS.items()}
        kinds = [type(item) for items in lists.values() for item in items]
        if kinds.count(dict) < MOST_NEW * len(kinds):
            return _encoded(scene | lists | {"base": self._version})
        self.base, self._version = _encoded(scene), scene["version"]
        for name, kind in _KINDS.items():
            self._items[name] = {kind.key(item): (number, item.copy()) for number, item in enumerate(scene[name])}
        return b""


def _shortened(items: Sequence[Json], known: dict[Hashable, tuple[int, Json]], kind: _Kind) -> list[object]:
    key, (one, other) = kind
    shortened: list[object] = list(items)
    for at, item in enumerate(items):
        if one in item and (found := known.get(key(item))):
            number, old = found
            old[one], old[other] = item[one], item[other]
            if old == item:
                shortened[at] = number, item[one], item[other]
    return shortened


def _encoded(scene: Json) -> bytes:
    return json.dumps(scene, separators=(",", ":"), check_circular=False).encode()
