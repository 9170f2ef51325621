"""Launches, planned once for each set of shapes."""

from opscope_engine.backends.cuda.device import Grid, Launch
from opscope_engine.backends.cuda.jit.signatures import DeviceKernel
from opscope_engine.backends.cuda.opening import device

WARP = 32
_THREADS = 256


def ceiling(a: int, b: int) -> int:
    return -(-a // b)


def one_each(count: int) -> Grid:
    """At least `count` threads."""
    threads = min(_THREADS, ceiling(max(count, 1), WARP) * WARP)
    return Grid(ceiling(count, threads), threads)


def prepare(kernel: DeviceKernel, grid: Grid, *scalars: float) -> Launch:
    # CUDA refuses an empty grid.
    return device().prepare(kernel, grid, scalars) if grid.blocks else lambda *tensors: None
