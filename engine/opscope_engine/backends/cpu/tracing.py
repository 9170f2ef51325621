"""What a kernel launches, found by calling it on arrays without contents. `replay` repeats that in compiled code."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from opscope_engine.backends.cpu.jit.pointers import Record, address
from opscope_engine.backends.cpu.layouts import Ints, lie_alike
from opscope_engine.backends.protocol import Kernel, Trace
from opscope_engine.tensors import Array, DType

_LONGEST_CYCLES = 30_000_000
_MOST_BYTES = 32 << 20
"""A replay cannot be stopped, and takes all its memory at once."""

CONSTANT = -1
"""In the place of a source, for memory that is the same in every run. The offset is then its address."""


class Untraceable(Exception):
    """The kernel does something besides launches and views."""


class Place(NamedTuple):
    """`offset` bytes into a source: a kernel's inputs, and after those the arrays that it allocates."""

    source: int
    offset: int


class Layout(NamedTuple):
    shape: Ints
    dtype: DType
    strides: Ints


@dataclass(frozen=True)
class Launched:
    job: Record
    workers: int
    arrays: list[Place]
    converts: tuple[DType, DType] | None = None
    """From and to which dtype it copies its second array into its first, element for element and without loss."""


@dataclass(eq=False)
class CpuTrace(Trace):
    strides: list[Ints | None] = field(default_factory=list)
    """Of each input that varies. The launches hold for no others."""
    sizes: list[int] = field(default_factory=list)
    """Of the arrays that it allocates, in bytes."""
    launches: list[Launched] = field(default_factory=list)
    results: dict[int, tuple[Place, Layout]] = field(default_factory=dict)
    """By position, those that are read."""
    constants: list[Array] = field(default_factory=list)


class Tracer:
    """Stands in for a context's memory and threads.

    Its arrays are read-only, so a kernel that writes from Python raises. One that computes with NumPy is known by
    the result: an array from neither here nor the inputs, which is gone once the kernel has returned.
    """

    def __init__(self) -> None:
        self._trace = CpuTrace()
        self._sources: dict[int, tuple[int, Array]] = {}
        self._others: list[weakref.ref[Array]] = []
        self._cycles = 0

    def allocate(self, shape: Ints, dtype: DType, strides: Ints | None) -> Array:
        array = np.ndarray(shape, dtype, None, 0, strides)
        array.setflags(write=False)
        self._sources[id(array)] = len(self._trace.strides) + len(self._trace.sizes), array
        self._trace.sizes.append(array.nbytes)
        return array

    def launch(self, job: Record, workers: int, cycles: int, arrays: Sequence[Array]) -> None:
        self._trace.launches.append(Launched(job, workers, [self._place(array) for array in arrays]))
        self._cycles += cycles

    def note_conversion(self, source: DType, target: DType) -> None:
        """Say that the last launch was one, and that its arrays have no gaps and lie in one order."""
        self._trace.launches[-1] = replace(self._trace.launches[-1], converts=(source, target))

    def trace(self, kernel: Kernel, inputs: Sequence[Any], varying: Sequence[bool], results: Sequence[Any]) -> CpuTrace:
        """`results` are what the kernel has given for these inputs."""
        trace = self._trace
        blanks = [
            self._blank(x, at) if varies else x for at, (x, varies) in enumerate(zip(inputs, varying, strict=True))
        ]
        trace.strides = [x.strides if varies else None for x, varies in zip(inputs, varying, strict=True)]
        self._note_results(kernel(*blanks), results)
        trace.constants = [array for other in self._others if (array := other()) is not None]
        views = [0 <= place.source < len(inputs) for place, _ in trace.results.values()]
        trace.is_view = bool(views) and all(views)
        if len(trace.constants) < len(self._others) or (any(views) and (trace.launches or not trace.is_view)):
            raise Untraceable
        trace.share = max(self._cycles / _LONGEST_CYCLES, sum(trace.sizes) / _MOST_BYTES)
        return trace

    def _blank(self, model: Array, position: int) -> Array:
        if model.dtype.hasobject or not model.size:
            raise Untraceable
        low, high = byte_bounds(model)
        memory = np.empty(high - low, np.uint8)
        memory.setflags(write=False)
        blank = np.ndarray(model.shape, model.dtype, memory, address(model) - low, model.strides)
        self._sources[id(memory)] = position, blank
        return blank

    def _note_results(self, given: Any, real: Sequence[Any]) -> None:
        arrays = given if isinstance(given, tuple | list) else [given]
        for position, model in enumerate(real):
            if model is None:
                continue
            array = arrays[position]
            if type(array) is not np.ndarray or not array.size or (place := self._place(array)).source == CONSTANT:
                raise Untraceable
            if (array.shape, array.dtype) != (model.shape, model.dtype):
                raise Untraceable
            if not lie_alike(array.shape, array.strides, model.strides):
                raise Untraceable
            self._trace.results[position] = place, Layout(model.shape, model.dtype, model.strides)

    def _place(self, array: Array) -> Place:
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if found := self._sources.get(id(owner)):
            return Place(found[0], address(array) - address(found[1]))
        self._others.append(weakref.ref(owner))
        return Place(CONSTANT, address(array))
