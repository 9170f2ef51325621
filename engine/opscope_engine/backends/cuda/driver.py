"""A real GPU, through CUDA's driver API.

Numba's own launch converts every argument on every call. Here a launch's arguments are laid out once, and a call
fills in only the addresses. All work goes to the default stream of the primary context, which CuPy and PyTorch share.
"""

import ctypes
import functools
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver

from opscope_engine.backends.cuda.device import Device, Grid, Launch
from opscope_engine.backends.cuda.jit.compiling import check_toolchain, image_of
from opscope_engine.backends.cuda.jit.signatures import DeviceKernel
from opscope_engine.backends.protocol import Timer
from opscope_engine.errors import OpscopeError, UnsupportedError
from opscope_engine.tensors import Array

_OLDEST = (7, 5)
_SUCCESS = driver.CUresult.CUDA_SUCCESS
_OUT_OF_MEMORY = driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY


def _checked(answer: tuple[Any, ...]) -> Any:
    """Each function of the driver answers with a status, and then its result if it has one."""
    status = answer[0]
    if status == _OUT_OF_MEMORY:
        raise OpscopeError("the GPU is out of memory")
    if status != _SUCCESS:
        raise OpscopeError(f"the CUDA driver reports {status.name}")
    return answer[-1]


def _within(context: Any, function: Any, *arguments: Any) -> Any:
    """The thread then has its own context again, which is how PyTorch and CuPy know the GPU that it has chosen."""
    _checked(driver.cuCtxPushCurrent(context))
    try:
        return function(*arguments)
    finally:
        driver.cuCtxPopCurrent()


def _first_gpu() -> Any:
    try:
        (status,) = driver.cuInit(0)
    except (RuntimeError, OSError) as error:
        raise UnsupportedError(f"NVIDIA's driver is missing, or too old for CUDA 12: {error}") from None
    if status != _SUCCESS:
        raise UnsupportedError(f"there is no NVIDIA GPU that this process can use: the driver reports {status.name}")
    return _checked(driver.cuDeviceGet(0))


class Gpu(Device):
    def __init__(self) -> None:
        gpu = _first_gpu()
        self.name = _checked(driver.cuDeviceGetName(256, gpu)).partition(b"\0")[0].decode()
        asked = driver.CUdevice_attribute
        major = _checked(driver.cuDeviceGetAttribute(asked.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu))
        minor = _checked(driver.cuDeviceGetAttribute(asked.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu))
        self._capability = major, minor
        if self._capability < _OLDEST:
            raise UnsupportedError(f"the {self.name} has compute capability {major}.{minor}, but 7.5 is needed")
        check_toolchain()
        self._gpu, self._stream = gpu, driver.CUstream(0)
        self._functions: dict[DeviceKernel, Any] = {}
        self._loading = threading.Lock()

    @functools.cached_property
    def _context(self) -> Any:
        """It takes much of the GPU's memory, so it waits for real work: a widget may only be asking."""
        return _checked(driver.cuDevicePrimaryCtxRetain(self._gpu))

    def call(self, function: Any, *arguments: Any) -> Any:
        return _checked(_within(self._context, function, *arguments))

    def allocate(self, size: int) -> int | None:
        answer = _within(self._context, driver.cuMemAlloc, size)
        return None if answer[0] == _OUT_OF_MEMORY else int(_checked(answer))

    def free(self, address: int) -> None:
        # Queued kernels may still use it.
        self.call(driver.cuStreamSynchronize, self._stream)
        self.call(driver.cuMemFree, address)

    def upload(self, address: int, source: Array) -> None:
        self.call(driver.cuMemcpyHtoD, address, source.ctypes.data, source.nbytes)

    def download(self, target: Array, address: int) -> None:
        self.call(driver.cuMemcpyDtoH, target.ctypes.data, address, target.nbytes)

    def copy_foreign(self, address: int, source: int, size: int) -> None:
        self._wait_for_owner(source)
        self.call(driver.cuMemcpy, address, source, size)
        self.call(driver.cuStreamSynchronize, self._stream)

    def _wait_for_owner(self, source: int) -> None:
        """PyTorch does not say which stream an array belongs to, so wait for all of its context, on whichever GPU."""
        asked = driver.CUpointer_attribute
        if int(context := self.call(driver.cuPointerGetAttribute, asked.CU_POINTER_ATTRIBUTE_CONTEXT, source) or 0):
            _checked(_within(context, driver.cuCtxSynchronize))
            return
        # Memory from a pool belongs to a GPU but to no context. Libraries work on it in the primary one.
        ordinal = self.call(driver.cuPointerGetAttribute, asked.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, source)
        gpu = _checked(driver.cuDeviceGet(ordinal))
        context = _checked(driver.cuDevicePrimaryCtxRetain(gpu))
        try:
            _checked(_within(context, driver.cuCtxSynchronize))
        finally:
            driver.cuDevicePrimaryCtxRelease(gpu)

    def _function(self, kernel: DeviceKernel) -> Any:
        with self._loading:
            if kernel not in self._functions:
                image = np.frombuffer(image_of(kernel, self._capability), np.uint8).copy()
                module = self.call(driver.cuModuleLoadData, image.ctypes.data)
                self._functions[kernel] = self.call(driver.cuModuleGetFunction, module, kernel.name.encode())
            return self._functions[kernel]

    def prepare(self, kernel: DeviceKernel, grid: Grid, scalars: Sequence[float]) -> Launch:
        """The driver takes the address of each argument, and has copied the arguments by the time it returns."""
        pointers = kernel.pointer_count
        slots = (ctypes.c_uint64 * (pointers + len(scalars)))()
        for place, (kind, value) in enumerate(zip(kernel.scalars, scalars, strict=True), pointers):
            slots[place] = np.array(value, kind).view(np.uint32).item()
        places = (ctypes.c_void_p * len(slots))(*(ctypes.addressof(slots) + 8 * place for place in range(len(slots))))
        settings = (self._function(kernel), grid.blocks, 1, 1, grid.threads, 1, 1, grid.shared_bytes, self._stream)

        def launch(*tensors: Any) -> None:
            slots[:pointers] = [tensor.address for tensor in tensors]
            self.call(driver.cuLaunchKernel, *settings, ctypes.addressof(places), 0)

        return launch

    def timer(self) -> Timer:
        return _EventTimer(self, self._stream)


class _Event:
    def __init__(self, gpu: Gpu) -> None:
        self.handle = gpu.call(driver.cuEventCreate, 0)
        weakref.finalize(self, driver.cuEventDestroy, self.handle).atexit = False


class _EventTimer(Timer):
    """The GPU notes the time when its queue reaches a mark, so a profile never makes the host wait."""

    def __init__(self, gpu: Gpu, stream: Any) -> None:
        self._gpu, self._stream = gpu, stream

    def mark(self) -> _Event:
        event = _Event(self._gpu)
        self._gpu.call(driver.cuEventRecord, event.handle, self._stream)
        return event

    def seconds(self, start: _Event, end: _Event) -> float:
        self._gpu.call(driver.cuEventSynchronize, end.handle)
        return float(self._gpu.call(driver.cuEventElapsedTime, start.handle, end.handle)) / 1000
