"""Where a file breaks, and why."""

from dataclasses import dataclass, field
from typing import TypeAlias

from opscope_engine.errors import FormatError

Keys: TypeAlias = tuple[str | int, ...]
"""The way from a file's root to a value: names of fields, and indices."""

_MOST_KEYS_IN_MESSAGE = 16


def path_text(keys: Keys) -> str:
    """`graph.nodes[3].name`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")


@dataclass(frozen=True)
class Damage:
    """The `size` bytes at `offset` cannot be right."""

    offset: int
    size: int
    _keys: Keys = field(repr=False)
    cause: str

    @property
    def path(self) -> str:
        return path_text(self._keys)

    def __str__(self) -> str:
        keys, half = self._keys, _MOST_KEYS_IN_MESSAGE // 2
        path = self.path if len(keys) <= 2 * half else f"{path_text(keys[:half])} ... {path_text(keys[-half:])}"
        return f"at byte {self.offset:,}{f' ({path})' if path else ''}: {self.cause}"


class DamageError(FormatError):
    """A file is refused for the `Damage` that is this error's argument."""

    @property
    def damage(self) -> Damage:
        return self.args[0]


def damaged(offset: int, size: int, keys: Keys, cause: str) -> DamageError:
    return DamageError(Damage(offset, size, keys, cause))
