"""The table of device kernels. A kernel's annotations are its one signature: pointers first, then scalars."""

import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np


@dataclass(frozen=True)
class Pointers:
    element: type[np.generic]
    count: int = 1
    """More than one reach the kernel as a tuple."""


Bytes: TypeAlias = Annotated[Any, Pointers(np.uint8)]
Ints: TypeAlias = Annotated[Any, Pointers(np.int32)]
Longs: TypeAlias = Annotated[Any, Pointers(np.int64)]
Floats: TypeAlias = Annotated[Any, Pointers(np.float32)]

_SCALARS = {int: np.int32, float: np.float32}


@dataclass(frozen=True, eq=False)
class DeviceKernel:
    function: Callable[..., None]
    pointers: tuple[Pointers, ...]
    scalars: tuple[type[np.generic], ...]

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def pointer_count(self) -> int:
        return sum(group.count for group in self.pointers)


DEVICE_KERNELS: list[DeviceKernel] = []


def device_kernel(function: Callable[..., None]) -> DeviceKernel:
    """Nothing else can be launched, so the tests that go through `DEVICE_KERNELS` miss no kernel."""
    hints = [hint for name, hint in function.__annotations__.items() if name != "return"]
    pointers = tuple(typing.get_args(hint)[1] for hint in hints if hint not in _SCALARS)
    kernel = DeviceKernel(function, pointers, tuple(_SCALARS[hint] for hint in hints[len(pointers) :]))
    DEVICE_KERNELS.append(kernel)
    return kernel
