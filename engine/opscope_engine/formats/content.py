"""The bytes of a path or of a buffer, for readers that keep views of them."""

import mmap
import os
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from opscope_engine.errors import FormatError
from opscope_engine.files import as_path, read_file
from opscope_engine.formats.hub import fetched, is_hub_name

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

MAPPED_FROM = 1 << 20
"""A mapping holds a file descriptor, and dies with a file that is cut short. A smaller file is not worth that."""


@dataclass(frozen=True, eq=False)
class Content:
    data: bytes | mmap.mmap
    path: Path | None
    title: str | None = None
    """The name of a file that was uploaded."""

    @property
    def label(self) -> str:
        name = self.title or self.path
        return "the data" if name is None else repr(str(name))


def content_of(source: Source, expected: str, mapped_from: int = MAPPED_FROM) -> Content:
    """A buffer that its owner could still change is copied. A file of `mapped_from` bytes is mapped, read-only."""
    if isinstance(source, bytes | bytearray | memoryview):
        return Content(bytes(source), None)
    path = local_path(source)
    # Some file systems cannot map. Reading then works, or says what is wrong.
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size >= mapped_from:
            with path.open("rb") as file:
                return Content(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), path)
    return Content(read_file(path, expected), path)


def local_path(source: str | os.PathLike[str]) -> Path:
    """Where the file lies on this machine. One that is named `hf://...` is fetched first."""
    if is_hub_name(source):
        return fetched(source)
    if isinstance(source, str) and re.match(r"(?i)https?://", source):
        raise FormatError(
            f"{source!r} is a web address, which opscope does not fetch. Download the file, "
            "or name one on Hugging Face as hf://OWNER/REPO/FILE"
        )
    path = as_path(source, "a file's path or bytes")
    # An accent is one character as it is typed, but two in a file's name that comes from macOS.
    spellings = [path, Path(unicodedata.normalize("NFC", str(path))), Path(unicodedata.normalize("NFD", str(path)))]
    return next(filter(os.path.exists, spellings), path)


def release_pages(content: Content) -> None:
    """Give back what reading has touched. The system maps much around each byte that is read, weights included."""
    if isinstance(content.data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        with suppress(OSError):
            content.data.madvise(mmap.MADV_DONTNEED)
