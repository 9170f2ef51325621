"""The types of a FlatBuffers schema."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.tensors import DType


@dataclass(frozen=True, eq=False)
class Enum:
    name: str
    names: Mapping[int, str]
    flags: bool = False

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in self.names.items()}

    def name_of(self, number: int) -> str | None:
        """The name of a number; for bit flags, the names of its bits with spaces between."""
        if number in self.names or not self.flags:
            return self.names.get(number)
        bits = [bit for bit in self.names if bit & number]
        return " ".join(self.names[bit] for bit in bits) if bits and sum(bits) == number else None


@dataclass(frozen=True, eq=False)
class Scalar:
    """`code` is the type's letter in the `struct` module."""

    code: str
    enum: Enum | None = None

    @cached_property
    def packer(self) -> struct.Struct:
        return struct.Struct(f"<{self.code}")

    @cached_property
    def dtype(self) -> DType:
        return np.dtype(f"<{self.code}")

    @cached_property
    def size(self) -> int:
        return self.packer.size

    @cached_property
    def alignment(self) -> int:
        return self.size


@dataclass(frozen=True, eq=False)
class FixedArray:
    element: "Scalar | Struct"
    length: int

    @property
    def size(self) -> int:
        return self.element.size * self.length

    @property
    def dtype(self) -> DType:
        return np.dtype((self.element.dtype, (self.length,)))


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    type: "Scalar | Struct | FixedArray"
    offset: int


@dataclass(frozen=True, eq=False)
class Struct:
    name: str
    members: tuple[Member, ...]
    size: int
    alignment: int

    @cached_property
    def dtype(self) -> DType:
        return np.dtype(
            {
                "names": [member.name for member in self.members],
                "formats": [member.type.dtype for member in self.members],
                "offsets": [member.offset for member in self.members],
                "itemsize": self.size,
            }
        )


@dataclass(frozen=True, eq=False)
class String:
    pass


@dataclass(frozen=True, eq=False)
class Vector:
    """A `wide` vector's length has 64 bits. `alignment` is what the schema forces on its elements."""

    element: "Type"
    wide: bool = False
    alignment: int = 1


@dataclass(frozen=True, eq=False)
class Union:
    """Types by tag. A union's tag, or the tags of a vector of unions, is the field before it."""

    members: "Mapping[int, TableType | Struct | String]"


@dataclass(frozen=True, eq=False)
class Field:
    """`slot` is the field's byte offset in a vtable. An optional scalar's default is `None`."""

    name: str
    type: "Type"
    slot: int
    default: Any = None
    required: bool = False
    wide: bool = False
    """Whether it is a 64-bit offset."""


@dataclass(frozen=True, eq=False)
class TableType:
    """Tables may refer to each other, so `fields` is filled once they all exist."""

    name: str
    fields: dict[str, Field] = field(default_factory=dict, repr=False)


Type: TypeAlias = Scalar | Struct | String | Vector | Union | TableType


@dataclass(frozen=True, eq=False)
class Schema:
    """Use `dataclasses.replace` for another root out of `tables`, or for files that lack the identifier."""

    root: TableType
    identifier: bytes = b""
    tables: Mapping[str, TableType] = field(default_factory=dict, repr=False)


STRING = String()
U8, U16, U32, U64, I32 = Scalar("B"), Scalar("H"), Scalar("I"), Scalar("Q"), Scalar("i")

FIRST_SLOT = 4
"""A vtable begins with its own size and its table's, of two bytes each."""
