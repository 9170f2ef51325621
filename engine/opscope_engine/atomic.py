"""Writing a file so that it is either all new or all old."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from opscope_engine.errors import FormatError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends well. Links are followed, and permissions stay."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{secrets.token_hex(8)}.part") if target.name else target
    try:
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise FormatError(f"cannot write {os.fspath(path)!r}: it is read-only, or no plain file")
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        reason = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror or error
        raise FormatError(f"cannot write {os.fspath(path)!r}: {reason}") from None
    finally:
        with suppress(OSError):
            draft.unlink()
