"""Paths and whole files, with the system's refusals as ours."""

import os
from pathlib import Path

from opscope_engine.errors import FormatError


def as_path(given: object, expected: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise FormatError(f"expected {expected}, not a {type(given).__name__}")
    path = os.fsdecode(given)
    if "\0" in path:
        raise FormatError(f"expected {expected}, not text with a NUL character")
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        raise FormatError(f"expected {expected}, but no file here can be named {path!r}") from None
    return Path(os.path.expanduser(path))


def read_file(path: Path, expected: str) -> bytes:
    label = repr(str(path))
    try:
        if path.is_dir():
            raise FormatError(f"{label} is a folder; expected {expected}")
        if path.is_char_device():
            raise FormatError(f"{label} is a device; expected {expected}")
        return path.read_bytes()
    except FileNotFoundError:
        where = "" if path.is_absolute() else f" in {os.getcwd()}"
        raise FormatError(f"there is no file {label}{where}; expected {expected}") from None
    except OSError as error:
        raise FormatError(f"cannot read {label}: {error.strerror}") from None
