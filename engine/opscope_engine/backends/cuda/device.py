"""What the backend asks of a GPU, or of the simulator that stands in for one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from opscope_engine.backends.cuda.jit.signatures import DeviceKernel
from opscope_engine.backends.protocol import Timer
from opscope_engine.tensors import Array

Launch: TypeAlias = Callable[..., None]
"""Queues a kernel. It takes a `DeviceTensor` for each pointer; its scalars are fixed."""


@dataclass(frozen=True)
class Grid:
    blocks: int
    threads: int
    shared_bytes: int = 0


class Device(ABC):
    """All work is done in the order of the calls, whichever thread makes them."""

    name: str

    @abstractmethod
    def allocate(self, size: int) -> int | None:
        """The address of `size` new bytes, or `None` if there is no room."""

    @abstractmethod
    def free(self, address: int) -> None: ...

    @abstractmethod
    def upload(self, address: int, source: Array) -> None:
        """`source` is contiguous and not empty, and may change as soon as this returns."""

    @abstractmethod
    def download(self, target: Array, address: int) -> None:
        """Fill `target`, which is contiguous and not empty."""

    @abstractmethod
    def copy_foreign(self, address: int, source: int, size: int) -> None:
        """Copy from another library's memory, after that library's queued work and before its next."""

    @abstractmethod
    def prepare(self, kernel: DeviceKernel, grid: Grid, scalars: Sequence[float]) -> Launch: ...

    def timer(self) -> Timer:
        return Timer()
