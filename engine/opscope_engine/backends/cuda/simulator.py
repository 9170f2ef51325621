"""Numba's CUDA simulator as a device. It runs a Python thread for each CUDA thread, so it suits only tiny tensors."""

import ctypes
import itertools
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import cuda

from opscope_engine.backends.cuda.device import Device, Grid, Launch
from opscope_engine.backends.cuda.jit.signatures import DeviceKernel
from opscope_engine.tensors import Array

_CAPACITY = 1 << 30


class Pointer:
    """A tensor's memory as compiled code sees it, except that a step outside raises where a GPU would carry on."""

    def __init__(self, elements: Array) -> None:
        self._elements = elements
        self._is_integer = elements.dtype.kind != "f"

    def view(self, element: type) -> "Pointer":
        return Pointer(self._elements.view(element))

    def __getitem__(self, index: int) -> Any:
        if index < 0:
            raise IndexError(f"a read at {index}")
        # Compiled code widens an integer before it computes with it.
        return self._elements.item(index) if self._is_integer else self._elements[index]

    def __setitem__(self, index: int, value: Any) -> None:
        if index < 0:
            raise IndexError(f"a write at {index}")
        self._elements[index] = (
            np.uint64(int(value) % 2**64).astype(self._elements.dtype) if self._is_integer else value
        )


class Simulator(Device):
    name = "Numba's CUDA simulator"

    def __init__(self) -> None:
        self._heap: dict[int, Array] = {}
        self._addresses = itertools.count(1)
        self._running = threading.Lock()

    def allocate(self, size: int) -> int | None:
        if size + sum(map(len, list(self._heap.values()))) > _CAPACITY:
            return None
        address = next(self._addresses)
        # As floats these are NaN, so a read of what nothing wrote shows.
        self._heap[address] = np.full(size, 0xFF, np.uint8)
        return address

    def free(self, address: int) -> None:
        del self._heap[address]

    def upload(self, address: int, source: Array) -> None:
        self._heap[address][: source.nbytes] = source.reshape(-1).view(np.uint8)

    def download(self, target: Array, address: int) -> None:
        target.reshape(-1).view(np.uint8)[:] = self._heap[address][: target.nbytes]

    def copy_foreign(self, address: int, source: int, size: int) -> None:
        """A simulated device array lies in the host's memory."""
        self._heap[address][:size] = np.frombuffer(ctypes.string_at(source, size), np.uint8)

    def prepare(self, kernel: DeviceKernel, grid: Grid, scalars: Sequence[float]) -> Launch:
        narrowed = [kind(value) for kind, value in zip(kernel.scalars, scalars, strict=True)]
        settings = [int(value) if isinstance(value, np.integer) else value for value in narrowed]
        configured = cuda.jit(kernel.function)[grid.blocks, grid.threads, 0, grid.shared_bytes]

        def launch(*tensors: Any) -> None:
            if len(tensors) != kernel.pointer_count:
                raise TypeError(f"{kernel.name} takes {kernel.pointer_count} tensors, not {len(tensors)}")
            memories = (Pointer(self._heap[tensor.address][: tensor.nbytes]) for tensor in tensors)
            groups = [
                tuple(next(memories).view(group.element) for _ in range(group.count)) for group in kernel.pointers
            ]
            # New threads do not inherit `np.errstate`.
            with self._running, warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                configured(*(group if len(group) > 1 else group[0] for group in groups), *settings)

        return launch
