"""Tensors on the device, and the pool that their buffers come from."""

import math
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.backends.cuda.opening import device
from opscope_engine.backends.protocol import Resident, Tensor
from opscope_engine.errors import OpscopeError, UnsupportedError
from opscope_engine.ops.call import Value
from opscope_engine.tensors import Array, DType, shape_text

Shape: TypeAlias = tuple[int, ...]

FLOAT32, FLOAT64, INT32, INT64 = map(np.dtype, ("float32", "float64", "int32", "int64"))

MOST_ELEMENTS = 2**31 - 2**20
"""Kernels count in 32 bits, and their last block may overhang."""

_SMALLEST = 512
_MOST_IDLE = 1 << 30

_idle: defaultdict[int, list[int]] = defaultdict(list)
"""The addresses of buffers that nothing holds, by size. With one stream, the next user cannot overtake the last."""
_growing = threading.Lock()


class _Buffer:
    __slots__ = ("_home", "address")

    def __init__(self, address: int, home: list[int]) -> None:
        self.address, self._home = address, home

    def __del__(self) -> None:
        # This may run in any thread, in the midst of anything, so it takes no lock.
        self._home.append(self.address)


def _release_idle() -> None:
    for addresses in list(_idle.values()):
        while (address := _popped(addresses)) is not None:
            device().free(address)


def _popped(addresses: list[int]) -> int | None:
    try:
        return addresses.pop()
    except IndexError:
        return None


def _new_address(size: int) -> int:
    with _growing:
        if sum(each * len(addresses) for each, addresses in list(_idle.items())) > _MOST_IDLE:
            _release_idle()
        address = device().allocate(size)
        if address is None:
            _release_idle()
            address = device().allocate(size)
    if address is None:
        raise OpscopeError(
            f"the GPU ({device().name}) is out of memory: it has no room for another {size / 1e6:,.1f} MB. "
            "Use a smaller batch, keep fewer tensors, or choose the backend 'cpu'."
        )
    return address


def _buffer(needed: int) -> _Buffer:
    # Four sizes to each power of two, so that tensors whose shapes vary can share buffers.
    step = max(_SMALLEST, (1 << needed.bit_length()) >> 3)
    size = (needed + step - 1) // step * step or step
    home = _idle[size]
    return _Buffer(_popped(home) or _new_address(size), home)


class DeviceTensor(Resident):
    """Dense, and in C order."""

    def __init__(self, shape: Shape, dtype: DType, buffer: _Buffer) -> None:
        self.shape, self.dtype, self.address = shape, dtype, buffer.address
        self._buffer = buffer
        self._host: Array | None = None

    def host(self) -> Array:
        if self._host is None:
            array = np.empty(self.shape, self.dtype)
            if array.size:
                device().download(array, self.address)
            array.flags.writeable = False
            self._host = array
        return self._host

    def reshape(self, shape: Shape) -> "DeviceTensor":
        return DeviceTensor(shape, self.dtype, self._buffer)


def empty(shape: Shape, dtype: DType = FLOAT32) -> DeviceTensor:
    count = math.prod(shape)
    if count > MOST_ELEMENTS:
        raise UnsupportedError(f"a tensor {shape_text(shape)} has too many elements for the GPU: the limit is 2**31")
    return DeviceTensor(shape, dtype, _buffer(count * dtype.itemsize))


def on_device(tensor: Any) -> DeviceTensor:
    if isinstance(tensor, DeviceTensor):
        return tensor
    uploaded = empty(tensor.shape, tensor.dtype)
    if tensor.size:
        device().upload(uploaded.address, np.ascontiguousarray(tensor))
    return uploaded


def table(*parts: Any) -> DeviceTensor:
    """Integers for a kernel, one part after the other, as int32."""
    numbers = np.concatenate([np.asarray(part, np.int64).reshape(-1) for part in parts])
    if numbers.size and (numbers.min() < -(2**31) or numbers.max() >= 2**31):
        raise UnsupportedError("its strides or padding are too large for the GPU, whose kernels count in 32 bits")
    return on_device(numbers.astype(np.int32))


_constants: weakref.WeakValueDictionary[int, DeviceTensor] = weakref.WeakValueDictionary()


def constant(array: Array) -> DeviceTensor:
    """An array that never changes. It goes up once, however many kernels use it, and stays while one of them does."""
    tensor = _constants.get(id(array))
    if tensor is None:
        tensor = _constants[id(array)] = on_device(array)
        # This also keeps the array's identity from passing to another.
        tensor._host = array
    return tensor


_visitors: dict[int, DeviceTensor] = {}


def _visiting(tensor: Any) -> DeviceTensor:
    """A run's tensors never change, so one that several nodes read from the host goes up only for the first."""
    if isinstance(tensor, DeviceTensor):
        return tensor
    key = id(tensor)
    if key not in _visitors:
        _visitors[key] = on_device(tensor)
        weakref.finalize(tensor, _visitors.pop, key, None)
    return _visitors[key]


Inputs: TypeAlias = Sequence[Tensor | None]

Fetch: TypeAlias = Callable[[Inputs], DeviceTensor]
"""Gives one of a kernel's operands on the device, from the inputs of the run."""


def fixed(tensor: DeviceTensor) -> Fetch:
    return lambda inputs: tensor


def fetcher(value: Value | None, position: int) -> Fetch:
    if value is not None and value.data is not None:
        return fixed(constant(value.data))
    return lambda inputs: _visiting(inputs[position])
