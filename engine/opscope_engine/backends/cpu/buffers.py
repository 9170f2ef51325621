"""Memory for results, used again once nobody holds them.

Fresh memory costs a page fault for each 4 kB, which is more than most ops take to fill it. A block is free when
this module has the only reference to it: every array on it, and every view of such an array, leads back to it.
"""

import contextlib
import itertools
import math
import mmap
import sys
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from opscope_engine.backends.cpu.layouts import Ints
from opscope_engine.backends.cpu.tracing import Tracer
from opscope_engine.tensors import Array, DType

_SMALLEST, _LARGEST = 2 << 10, 64 << 20
_BLOCKS_OF_A_SIZE = 12
_BYTES_OF_A_SIZE = 128 << 20
_HUGE_PAGE = 2 << 20

_OFFSETS = range(0, mmap.PAGESIZE, 576)
"""Arrays begin at different places in a page, or a CPU would take loads from one to depend on stores to another."""


def _references_when_free() -> int:
    """Interpreters differ in how they count the references of the loop itself."""
    for block in [object()]:
        # The list, the name and the argument. A debugger that copies the locals adds one, which would free live blocks.
        return min(sys.getrefcount(block), 3)
    raise AssertionError


_FREE = _references_when_free()


def new_block(size: int) -> mmap.mmap:
    """Zeros that begin on a page, and take memory only as they are written."""
    try:
        block = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(f"cannot allocate {size:,} bytes") from error
    if size >= _HUGE_PAGE:
        with contextlib.suppress(AttributeError, OSError):
            block.madvise(mmap.MADV_HUGEPAGE)
    return block


class Buffers:
    def __init__(self, tracers: list[Tracer]) -> None:
        self._tracers = tracers
        self._blocks: dict[int, list[mmap.mmap]] = defaultdict(list)
        self._offsets = itertools.cycle(_OFFSETS)

    def allocator(self, shape: Ints, dtype: DType, strides: Ints | None = None) -> Callable[[], Array]:
        """A function that gives an array with any contents, which is the caller's own. `strides` leave no gaps."""
        size, tracers, array = math.prod(shape) * dtype.itemsize, self._tracers, np.ndarray

        def allocate_anew() -> Array:
            if tracers:
                return tracers[0].allocate(shape, dtype, strides)
            return array(shape, dtype, new_block(size) if is_large else None, 0, strides)

        if (is_large := size > _LARGEST and not dtype.hasobject) or size < _SMALLEST or dtype.hasobject:
            return allocate_anew
        rounded, offset = 1 << (size - 1).bit_length(), next(self._offsets)
        blocks, most = self._blocks[rounded], min(_BLOCKS_OF_A_SIZE, _BYTES_OF_A_SIZE // rounded)
        count = sys.getrefcount

        def allocate() -> Array:
            if tracers:
                return allocate_anew()
            # The loop holds a block while it counts, so two threads cannot both find it free.
            for block in blocks:
                if count(block) == _FREE:
                    return array(shape, dtype, block, offset, strides)
            block = new_block(rounded + mmap.PAGESIZE)
            # The oldest go, as their holders may keep them for ever.
            blocks[:] = [*blocks, block][-most:]
            return array(shape, dtype, block, offset, strides)

        return allocate
