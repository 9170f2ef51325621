"""The bytes of a path or of a buffer, for readers that keep views of them."""

import mmap
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from opscope_engine.formats.files import as_path, read_file

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

MAPPED_FROM = 1 << 20
"""A mapping holds a file descriptor, and dies with a file that is cut short. A smaller file is not worth that."""


@dataclass(frozen=True, eq=False)
class Content:
    data: bytes | mmap.mmap
    path: Path | None

    @property
    def label(self) -> str:
        return "the data" if self.path is None else repr(str(self.path))


def content_of(source: Source, expected: str, mapped_from: int = MAPPED_FROM) -> Content:
    """A buffer that its owner could still change is copied. A file of `mapped_from` bytes is mapped, read-only."""
    if isinstance(source, bytes | bytearray | memoryview):
        return Content(bytes(source), None)
    path = as_path(source, "a file's path or bytes")
    # Some file systems cannot map. Reading then works, or says what is wrong.
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size >= mapped_from:
            with path.open("rb") as file:
                return Content(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), path)
    return Content(read_file(path, expected), path)


def release_pages(content: Content) -> None:
    """Give back what reading has touched. The system maps much around each byte that is read, weights included."""
    if isinstance(content.data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        with suppress(OSError):
            content.data.madvise(mmap.MADV_DONTNEED)
