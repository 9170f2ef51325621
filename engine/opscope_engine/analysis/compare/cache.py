"""Tensors within a memory budget. What does not fit is made again when it is asked for."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from typing import Any, TypeVar

from opscope_engine.errors import InvalidError

T = TypeVar("T")

BUDGET_VARIABLE = "OPSCOPE_COMPARE_MB"
_DEFAULT_BUDGET_MB = 512
_SMALL = 4096
"""Sizes and scales are read from far away, and cost less to keep than to compute again."""


def budget() -> int:
    """In bytes."""
    setting = os.environ.get(BUDGET_VARIABLE) or str(_DEFAULT_BUDGET_MB)
    if not setting.isdecimal():
        raise InvalidError(f"{BUDGET_VARIABLE} must be a whole number of megabytes, not {setting!r}")
    return int(setting) << 20


class Cache:
    """The large entry that has gone unused the longest makes way. The newest always stays."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._small: dict[Hashable, Any] = {}
        self._large: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            if key not in self._large:
                return self._small.get(key)
            self._large.move_to_end(key)
            return self._large[key][0]

    def keep(self, key: Hashable, value: Any, size: int) -> None:
        with self._lock:
            self.drop(key)
            if size <= _SMALL:
                self._small[key] = value
                return
            self._large[key], self._room = (value, size), self._room - size
            while self._room < 0 and len(self._large) > 1:
                self.drop(next(iter(self._large)))

    def drop(self, key: Hashable) -> None:
        with self._lock:
            self._small.pop(key, None)
            self._room += self._large.pop(key, (None, 0))[1]


class Lazy(Mapping[str, T]):
    """A mapping that makes each value when it is looked up. It follows changes in `names`."""

    def __init__(self, names: Collection[str], make: Callable[[str], T]) -> None:
        self._names, self._make = names, make

    def __getitem__(self, name: str) -> T:
        if name not in self._names:
            raise KeyError(name)
        return self._make(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
