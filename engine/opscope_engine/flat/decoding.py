"""How a run of bytes becomes a value, and a value exact text."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from opscope_engine.flat.schema import FIRST_SLOT, U16, Enum, Scalar, Struct, TableType
from opscope_engine.tensors import Array, DType, shape_text

_SHOWN_ELEMENTS, _SHOWN_CHARACTERS = 8, 200


@dataclass(frozen=True)
class Element:
    """One of the values in a region. `label` is its index, such as `[0, 2]`, or what it stands for."""

    offset: int
    size: int
    label: str
    text: str


def number_text(number: Any) -> str:
    """The shortest text that gives back the same bits, for a NumPy scalar or record, or a Python number."""
    if isinstance(number, float):
        number = np.float64(number)
    if isinstance(number, np.ndarray):
        return _listing([number_text(item) for item in number[:_SHOWN_ELEMENTS]], len(number))
    if not isinstance(number, np.generic):
        return str(number)
    if number.dtype.names:
        return "{" + ", ".join(f"{name}: {number_text(number[name])}" for name in number.dtype.names) + "}"  # type: ignore[index]
    if isinstance(number, np.complexfloating):
        return f"({number_text(number.real)}, {number_text(number.imag)}i)"
    return _float_text(number) if "float" in number.dtype.name else str(number)


def _float_text(number: Any) -> str:
    with np.errstate(all="ignore"):
        if np.isnan(number):
            is_usual = number.tobytes() == np.array(np.nan).astype(number.dtype).tobytes()
            return "NaN" if is_usual else f"NaN (0x{number.tobytes()[::-1].hex()})"
        if not isinstance(number, np.float64):
            # The types that NumPy lacks print too few digits, and float32 holds all their values.
            return str(number if isinstance(number, np.floating) else np.float32(number))
        text, narrow = repr(float(number)), np.float32(number)
    return f"{text} (float32 {narrow!s})" if narrow == number and float(str(narrow)) != number else text


def _listing(texts: list[str], count: int) -> str:
    return "[" + ", ".join(texts + ["..."] * (count > len(texts))) + "]"


def plain_numbers(array: Array) -> Any:
    """An array as lists of Python numbers, with a dict for each struct."""
    names = array.dtype.names
    if not names:
        return array.tolist()
    if array.ndim > 1:
        return [plain_numbers(row) for row in array]
    columns = [plain_numbers(array[name]) for name in names]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


class Decoding:
    """Bytes of no known meaning. Subclasses know better."""

    def value(self, raw: memoryview) -> Any:
        return raw

    def text(self, raw: memoryview) -> str:
        return f"{len(raw):,} byte{'' if len(raw) == 1 else 's'}"

    def count(self, raw: memoryview) -> int:
        """The number of elements, which is 0 for a single value."""
        return 0

    def index_at(self, raw: memoryview, offset: int) -> int:
        raise IndexError(offset)

    def element(self, raw: memoryview, index: int) -> Element:
        """Its offset counts from the start of `raw`."""
        raise IndexError(index)


@dataclass(frozen=True)
class Stated(Decoding):
    """A value that the walk already has."""

    known: Any

    def value(self, raw: memoryview) -> Any:
        return self.known

    def text(self, raw: memoryview) -> str:
        return str(self.known)


@dataclass(frozen=True)
class Text(Decoding):
    terminated: bool

    def value(self, raw: memoryview) -> str:
        return str(raw[: len(raw) - self.terminated], "utf-8", "surrogateescape")

    def text(self, raw: memoryview) -> str:
        shown = raw[: min(len(raw) - self.terminated, _SHOWN_CHARACTERS)]
        return repr(str(shown, "utf-8", "surrogateescape")) + "..." * (len(raw) - self.terminated > len(shown))


def _named_text(number: Any, enum: Enum | None) -> str:
    name = enum.name_of(int(number)) if enum else None
    return f"{name} ({number})" if name else number_text(number)


@dataclass(frozen=True)
class Number(Decoding):
    """The value of an enum is its name, if it has one."""

    dtype: DType
    enum: Enum | None = None

    def value(self, raw: memoryview) -> Any:
        number = np.frombuffer(raw, self.dtype)[0].item()
        return (self.enum and self.enum.name_of(number)) or number

    def text(self, raw: memoryview) -> str:
        return _named_text(np.frombuffer(raw, self.dtype)[0], self.enum)


@dataclass(frozen=True)
class Elements(Decoding):
    """Values of one size. `shape` is ignored unless it fits their number."""

    dtype: DType
    enum: Enum | None = None
    shape: tuple[int, ...] | None = None

    def value(self, raw: memoryview) -> Array:
        return self._flat(raw).reshape(self._shape(raw))

    def text(self, raw: memoryview) -> str:
        values = self._flat(raw)
        listing = _listing([_named_text(value, self.enum) for value in values[:_SHOWN_ELEMENTS]], len(values))
        if self.shape is not None:
            return f"{self.dtype.name} {shape_text(self._shape(raw))}: {listing}"
        return listing if len(values) <= _SHOWN_ELEMENTS else f"{len(values):,} values: {listing}"

    def count(self, raw: memoryview) -> int:
        return len(raw) // self.dtype.itemsize

    def index_at(self, raw: memoryview, offset: int) -> int:
        return offset // self.dtype.itemsize

    def element(self, raw: memoryview, index: int) -> Element:
        size, label = self.dtype.itemsize, shape_text([*map(int, np.unravel_index(index, self._shape(raw)))])
        return Element(index * size, size, label, _named_text(self._flat(raw)[index], self.enum))

    def _flat(self, raw: memoryview) -> Array:
        return np.frombuffer(raw, self.dtype, self.count(raw))

    def _shape(self, raw: memoryview) -> tuple[int, ...]:
        shape, count = self.shape, self.count(raw)
        if shape is None or len(shape) > 32 or min(shape, default=1) < 1 or math.prod(shape) != count:
            return (count,)
        return shape


@dataclass(frozen=True)
class Slots(Decoding):
    """A vtable. Tables of several types may share it; the names are those of the first."""

    table: TableType

    def value(self, raw: memoryview) -> tuple[int, ...]:
        return tuple(np.frombuffer(raw, U16.dtype).tolist())

    def text(self, raw: memoryview) -> str:
        return f"{self.table.name}: {number_text(np.frombuffer(raw, U16.dtype))}"

    def count(self, raw: memoryview) -> int:
        return len(raw) // 2

    def index_at(self, raw: memoryview, offset: int) -> int:
        return offset // 2

    def element(self, raw: memoryview, index: int) -> Element:
        slot = 2 * index
        number = U16.packer.unpack_from(raw, slot)[0]
        if slot < FIRST_SLOT:
            return Element(slot, 2, "size of the table" if slot else "size of the vtable", str(number))
        names = (field.name for field in self.table.fields.values() if field.slot == slot)
        label = next(names, f"field {(slot - FIRST_SLOT) // 2}")
        return Element(slot, 2, label, f"at +{number}" if number else "absent")


BYTES, TEXT, TERMINATED_TEXT = Decoding(), Text(terminated=False), Text(terminated=True)


@lru_cache(maxsize=1024)
def of_scalar(kind: Scalar) -> Number:
    return Number(kind.dtype, kind.enum)


@lru_cache(maxsize=1024)
def of_elements(kind: Scalar | Struct) -> Elements:
    return Elements(kind.dtype, kind.enum if isinstance(kind, Scalar) else None)


@lru_cache(maxsize=1024)
def of_type(name: str) -> Stated:
    """The value of a table or message is the name of its type."""
    return Stated(name)
