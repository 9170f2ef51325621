"""The bytes of a path or of a buffer, for readers that keep views of them."""

import mmap
import os
import re
import tempfile
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeAlias

from opscope_engine.errors import FormatError, UnsupportedError
from opscope_engine.files import as_path, read_file
from opscope_engine.formats.hub import fetched, is_hub_name
from opscope_engine.memory import check_kept, check_room, keeping_all

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

MAPPED_FROM = 1 << 31
"""A smaller file is read, if there is memory for that."""

_COPY_STEP = 1 << 22


@dataclass(eq=False)
class Content:
    data: bytes | mmap.mmap
    path: Path | None
    title: str | None = None
    """The name of a file that was uploaded."""
    signature: str | None = None
    """The entry point to open, in a format that has several."""

    def take(self) -> bytes:
        """For a reader that keeps no view: the bytes are freed as soon as it drops them."""
        data, self.data = self.data, b""
        return bytes(data)

    @property
    def label(self) -> str:
        name = self.title or self.path
        return "the data" if name is None else repr(str(name))


def content_of(source: Source, expected: str) -> Content:
    """Bytes that stay as they are, whatever then happens to the buffer or the file."""
    if isinstance(source, bytes | bytearray | memoryview):
        return Content(bytes(source), None)
    path = local_path(source)
    before = _status(path)
    data = _file_data(path, before.st_size if before else 0, expected)
    after = _status(path)
    # A file that another was renamed over is still whole.
    if before and after and before.st_ino == after.st_ino and _version(before) != _version(after):
        raise FormatError(f"{str(path)!r} changed while it was read. Open it again once it has been written")
    return Content(data, path)


def _status(path: Path) -> os.stat_result | None:
    """`None` for anything but a plain file."""
    with suppress(OSError):
        return path.stat() if path.is_file() else None
    return None


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _file_data(path: Path, size: int, expected: str) -> bytes | mmap.mmap:
    with suppress(UnsupportedError):
        check_room(size)
        if size < MAPPED_FROM:
            return read_file(path, expected)
    # Beside the file first, since the temporary folder may itself be memory.
    for folder in (path.parent, None):
        with suppress(OSError, ValueError):
            return _mapped_copy(path, size, folder)
    try:
        with keeping_all():
            check_kept(size)
    except UnsupportedError as error:
        raise UnsupportedError(f"there is not enough memory to open {str(path)!r}: {error}") from None
    return read_file(path, expected)


def _mapped_copy(path: Path, size: int, folder: Path | None) -> mmap.mmap:
    """A mapping follows its file, and kills the process if that is cut short. So it is of a copy that has no name."""
    with path.open("rb", buffering=0) as file, tempfile.TemporaryFile(dir=folder) as copy:
        while copy.seek(_skip_hole(file)) < size and (piece := file.read(_COPY_STEP)):
            copy.write(piece)
        copy.truncate(size)
        return mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)


def _skip_hole(file: BinaryIO) -> int:
    """The copy of a sparse file should take no more room than the file."""
    with suppress(AttributeError, OSError):
        return file.seek(file.tell(), os.SEEK_DATA)
    return file.tell()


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
