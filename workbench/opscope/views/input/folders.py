"""A folder of the kernel's machine, as a file picker lists it."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from opscope_engine.errors import FormatError

MOST_LISTED = 500
_MOST_READ = 50_000


def listing(folder: Path) -> dict[str, Any]:
    """Folders come first, and have no size. Hidden files are left out."""
    folder = Path(os.path.abspath(folder))
    try:
        with os.scandir(folder) as scan:
            found = [entry for entry in islice(scan, _MOST_READ) if _is_shown(entry.name)]
    except OSError as error:
        raise FormatError(f"cannot list {str(folder)!r}: {error.strerror}") from None
    found.sort(key=lambda entry: (not os.path.isdir(entry), entry.name.casefold()))
    entries = []
    for entry in found[:MOST_LISTED]:
        with suppress(OSError):  # A link that leads nowhere.
            if entry.is_dir() or entry.is_file():
                size = None if entry.is_dir() else entry.stat().st_size
                entries.append({"name": entry.name, "path": entry.path, "size": size})
    parent = None if folder.parent == folder else str(folder.parent)
    return {"folder": str(folder), "parent": parent, "entries": entries, "more": max(len(found) - MOST_LISTED, 0)}


def _is_shown(name: str) -> bool:
    return name.isprintable() and not name.startswith((".", "__"))
