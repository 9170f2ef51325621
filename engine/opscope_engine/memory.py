"""The refusal of tensors that are too large, before anything is allocated.

Linux grants any allocation and kills the process later, so waiting for a `MemoryError` would not do.
"""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from opscope_engine.errors import InvalidError, UnsupportedError
from opscope_engine.tensors import DType, Shape, shape_text

LIMIT_VARIABLE = "OPSCOPE_TENSOR_LIMIT_MB"
_DEFAULT_LIMIT_MB = 2048
_GROWTH = 8
"""An op may always give this many times what it reads, as a cast of a large int8 weight does."""

_SCRATCH = 4
"""A kernel may need this many times its result: for a padded input, a wider type, or another memory order."""

WORTH_ASKING = 16 << 20
"""Below this, asking the system for its free memory would cost more than the op."""

_RESERVE = 256 << 20


@dataclass
class _Tally:
    size: int = 0
    room: float | None = None


_tally: ContextVar[_Tally | None] = ContextVar("tally", default=None)


def check_fits(name: str, shape: Shape | None, dtype: DType | None, read: int = 0) -> int:
    """The tensor's size in bytes, if it is within the limit. `read` is the size of what it is computed from."""
    if shape is None or dtype is None:
        return 0
    size = math.prod(dim if isinstance(dim, int) else 1 for dim in shape) * dtype.itemsize
    if not size and math.prod(dim for dim in shape if isinstance(dim, int) and dim) > 2**56:
        raise UnsupportedError(f"tensor {name!r} is empty, but no array can have the shape {shape_text(shape)}")
    if size > _GROWTH * read and size > (limit := _limit_mb()) << 20:
        raise UnsupportedError(
            f"tensor {name!r} {shape_text(shape)} would take {_size_text(size)}, over the limit of {limit:,} MB. "
            f"If that is meant, set the environment variable {LIMIT_VARIABLE}."
        )
    check_kept(size)
    return size


@contextmanager
def keeping_all() -> Iterator[None]:
    """The tensors that are checked in here all stay, as a file's weights do, so they must also fit together."""
    token = _tally.set(_Tally())
    try:
        yield
    finally:
        _tally.reset(token)


def check_kept(size: int) -> None:
    """Count `size` bytes towards `keeping_all`. Unused zeros take no memory, so asking anew would not do."""
    tally = _tally.get()
    if tally is None:
        return
    tally.size += size
    if tally.size >= WORTH_ASKING:
        tally.room = _free_bytes() if tally.room is None else tally.room
        if tally.size + _RESERVE > tally.room:
            raise UnsupportedError(
                f"the weights would take {_size_text(tally.size)} or more, but only {_size_text(tally.room)} is free"
            )


def check_room(size: int) -> None:
    """Refuse to compute `size` bytes unless the machine has the memory for it just now."""
    if size >= WORTH_ASKING and (free := _free_bytes()) < _SCRATCH * size + _RESERVE:
        raise UnsupportedError(
            f"computing its {_size_text(size)} may take {_size_text(_SCRATCH * size)} of memory, "
            f"but only {_size_text(free)} is free"
        )


def _limit_mb() -> int:
    setting = os.environ.get(LIMIT_VARIABLE) or str(_DEFAULT_LIMIT_MB)
    if not setting.isdecimal():
        raise InvalidError(f"{LIMIT_VARIABLE} must be a whole number of megabytes, not {setting!r}")
    return int(setting)


def _free_bytes() -> float:
    """What the machine, the container and `ulimit -v` leave. Systems other than Linux page out or fail cleanly."""
    import psutil

    if not psutil.LINUX:
        return math.inf
    free = math.inf
    with suppress(OSError, psutil.Error):
        free, process = psutil.virtual_memory().available, psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free = min(free, max(limit - process.memory_info().vms, 0))
    # psutil does not know a container's limit.
    with suppress(OSError, ValueError):
        group = Path("/sys/fs/cgroup")
        if found := re.search(r"^anon (\d+)", (group / "memory.stat").read_text(), re.MULTILINE):
            free = min(free, int((group / "memory.max").read_text()) - int(found[1]))
    return free


def _size_text(size: float) -> str:
    return f"{int(size) // 10**9:,} GB" if size >= 10**10 else f"{int(size) // 10**6:,} MB"
