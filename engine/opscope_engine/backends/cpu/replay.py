"""The launches of many kernels, made by one compiled call with no Python between them."""

import bisect
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit.pointers import address
from opscope_engine.backends.cpu.layouts import Ints
from opscope_engine.backends.cpu.parallel import work_stealing
from opscope_engine.backends.cpu.parallel.thread_pool import POOL
from opscope_engine.backends.cpu.tracing import CONSTANT, CpuTrace, Launched, Layout, Place
from opscope_engine.backends.protocol import Kernel, Traced
from opscope_engine.tensors import Array, DType

_BYTE = np.dtype(np.uint8)
_CACHE_LINE = 64
_STAGGER = 3 * _CACHE_LINE
"""Keeps arrays from beginning at the same place in a page, for the reason that `buffers` gives."""


class _Joined(NamedTuple):
    """Traces as one. The sources are the inputs of the whole, and then all that the parts allocate."""

    strides: list[Ints]
    sizes: dict[int, int]
    launches: list[Launched]
    results: list[tuple[Place, Layout]]


def _joined(parts: Sequence[Traced], inputs: Sequence[Hashable], outputs: Sequence[Hashable]) -> _Joined:
    places = {key: Place(source, 0) for source, key in enumerate(inputs)}
    strides: dict[Hashable, Ints] = {}
    layouts: dict[Hashable, Layout] = {}
    sizes: dict[int, int] = {}
    launches = []
    for trace, reads, writes in parts:
        assert isinstance(trace, CpuTrace)
        strides.update((key, own) for key, own in zip(reads, trace.strides, strict=True) if own is not None)
        sources = {at: places[key] for at, key in enumerate(reads) if trace.strides[at] is not None}
        for at, size in enumerate(trace.sizes, len(reads)):
            sources[at] = Place(len(inputs) + len(sizes), 0)
            sizes[sources[at].source] = size
        launches += [_relocated(launch, sources) for launch in trace.launches]
        for position, (place, layout) in trace.results.items():
            places[writes[position]], layouts[writes[position]] = _moved(place, sources), layout
    return _Joined([strides[key] for key in inputs], sizes, launches, [(places[key], layouts[key]) for key in outputs])


def _moved(place: Place, sources: Mapping[int, Place]) -> Place:
    if place.source == CONSTANT:
        return place
    source, offset = sources[place.source]
    return Place(source, offset + place.offset)


def _relocated(launch: Launched, sources: Mapping[int, Place]) -> Launched:
    return replace(launch, arrays=[_moved(place, sources) for place in launch.arrays])


def _without_round_trips(joined: _Joined) -> _Joined:
    """What is narrowed and then widened again is read where it lay. A narrow copy that nothing reads is not made."""
    sources = {source: Place(source, 0) for source in (*range(len(joined.strides)), *joined.sizes)}
    origins: dict[tuple[int, DType, DType], Place] = {}
    launches = []
    for launch in (_relocated(each, sources) for each in joined.launches):
        if launch.converts:
            (out, x), (before, after) = launch.arrays, launch.converts
            if after.itemsize < before.itemsize:
                origins[out.source, after, before] = x
            elif origin := origins.get((x.source, before, after)):
                sources[out.source] = Place(origin.source, origin.offset + x.offset // before.itemsize * after.itemsize)
                continue
        launches.append(launch)
    results = [(_moved(place, sources), layout) for place, layout in joined.results]
    uses = Counter(place.source for launch in launches for place in launch.arrays)
    uses.update(place.source for place, _ in results)
    needed = [launch for launch in launches if not launch.converts or uses[launch.arrays[0].source] > 1]
    return joined._replace(launches=needed, results=results)


def _arena(launches: Sequence[Launched], sizes: Mapping[int, int]) -> tuple[dict[int, int], int]:
    """An offset for each of these sources, and the size of all. Each takes the first gap that is free."""
    last_uses = {place.source: at for at, launch in enumerate(launches) for place in launch.arrays}
    offsets: dict[int, int] = {}
    taken: list[tuple[int, int, int]] = []
    whole = 0
    for at, launch in enumerate(launches):
        taken = [span for span in taken if span[2] >= at]
        for source, _ in launch.arrays:
            if source not in sizes or source in offsets:
                continue
            start, size = 0, -(-sizes[source] // _CACHE_LINE) * _CACHE_LINE + _STAGGER
            for begin, end, _ in taken:
                if start + size <= begin:
                    break
                start = end
            bisect.insort(taken, (start, start + size, last_uses[source]))
            offsets[source], whole = start, max(whole, start + size)
    return offsets, whole


def bind_replay(
    context: Context, parts: Sequence[Traced], inputs: Sequence[Hashable], outputs: Sequence[Hashable], plain: Kernel
) -> Kernel:
    """What lives only between the launches shares one array. Each result is in another, which is new in each run."""
    joined = _without_round_trips(_joined(parts, inputs, outputs))
    leaving = list(dict.fromkeys(place.source for place, _ in joined.results))
    offsets, size = _arena(joined.launches, {key: size for key, size in joined.sizes.items() if key not in leaving})
    # The arrays of a run are its inputs, the arena, and those that hold results.
    arena = len(inputs)
    sources = {source: Place(source, 0) for source in range(arena)}
    sources |= {source: Place(arena, offset) for source, offset in offsets.items()}
    sources |= {source: Place(at, 0) for at, source in enumerate(leaving, arena + 1)}
    launches = [_relocated(launch, sources) for launch in joined.launches]
    words = [len(launches)]
    for launch in launches:
        words += [launch.job.address, len(launch.arrays), *(word for place in launch.arrays for word in place)]
    program, workers = np.array(words, np.int64), max((launch.workers for launch in launches), default=1)
    allocators = [context.allocator((each,), _BYTE) for each in (size, *(joined.sizes[key] for key in leaving))]
    views = [(*layout, *_moved(place, sources)) for place, layout in joined.results]
    strides, start, replay, view = joined.strides, address(program), work_stealing.replayer(), np.ndarray

    def run(*given: Array) -> Any:
        if [x.strides for x in given] != strides:
            return plain(*given)
        arrays = (*given, *[allocate() for allocate in allocators])
        if POOL.awake < workers:
            POOL.wake(workers)
        replay(start, id(arrays))
        results = [view(shape, dtype, arrays[source], offset, own) for shape, dtype, own, source, offset in views]
        return results[0] if len(results) == 1 else results

    run.keeps_alive = program, parts  # type: ignore[attr-defined]
    return run
