"""Launches, planned once for each set of shapes."""

from collections.abc import Callable, Sequence

from opscope_engine.backends.cuda.device import Grid, Launch
from opscope_engine.backends.cuda.jit.signatures import DeviceKernel
from opscope_engine.backends.cuda.memory import FLOAT32, DeviceTensor, Fetch, Inputs, Shape, empty
from opscope_engine.backends.cuda.opening import device
from opscope_engine.tensors import DType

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


def launched(
    launch: Launch,
    operands: Sequence[Fetch],
    shape: Shape,
    dtype: DType = FLOAT32,
    rest: Callable[[Inputs], Sequence[DeviceTensor]] = lambda inputs: (),
) -> Fetch:
    """A new tensor `y`, filled by `launch(y, *operands, *rest)`."""

    def run(inputs: Inputs) -> DeviceTensor:
        # The operands come first, so that `y` can take a buffer that computing them has freed.
        sources = [fetch(inputs) for fetch in operands]
        y = empty(shape, dtype)
        launch(y, *sources, *rest(inputs))
        return y

    return run
