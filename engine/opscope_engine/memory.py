"""The refusal of tensors that cannot fit, before anything is allocated."""

import math
import os
from functools import cache

from opscope_engine.errors import UnsupportedError
from opscope_engine.tensors import DType, Shape, shape_text


@cache
def _machine_bytes() -> int:
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError, OSError):
        # Windows has no sysconf, but it does not overcommit either: there the allocation itself fails cleanly.
        return 1 << 40


def check_fits(name: str, shape: Shape | None, dtype: DType | None) -> None:
    if shape is None or dtype is None:
        return
    size = math.prod(dim if isinstance(dim, int) else 1 for dim in shape) * dtype.itemsize
    if size > _machine_bytes() // 2:
        raise UnsupportedError(
            f"tensor {name!r} {shape_text(shape)} would take {size // 10**9:,} GB, "
            f"over half of this machine's {_machine_bytes() // 10**9} GB of memory"
        )
