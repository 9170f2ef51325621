"""From a failing case to a small one that fails too. Its tensors are cut from the large one's, so values stay."""

from collections.abc import Callable, Collection, Iterator, Sequence

from opscope_engine.tensors import Array

_MOST_TRIES = 400

Arrays = Sequence[Array | None]


def cut_while_failing(arrays: Arrays, free: Collection[int], fails: Callable[[Arrays], bool]) -> None:
    """The last arrays that `fails` accepts are the smallest. Only the inputs at the positions in `free` are cut."""
    tries = 0
    while True:
        for smaller in _smaller(arrays, free):
            tries += 1
            if tries > _MOST_TRIES:
                return
            if fails(smaller):
                arrays = smaller
                break
        else:
            return


def _smaller(arrays: Arrays, free: Collection[int]) -> Iterator[Arrays]:
    """Axes of one size often must stay equal, so they are cut together first, then in pairs, and then alone."""
    by_size: dict[int, list[tuple[int, int]]] = {}
    for position, array in enumerate(arrays):
        for axis, size in enumerate(array.shape if array is not None and position in free else ()):
            by_size.setdefault(size, []).append((position, axis))
    for size, axes in sorted(by_size.items(), reverse=True):
        pairs = [(a, b) for a in axes for b in axes if a[0] < b[0]]
        half = size // 2
        cuts = dict.fromkeys([(0, half), (half, size), (0, size - 1), (1, size)]) if size > 1 else {}
        for group in dict.fromkeys([tuple(axes), *pairs, *((axis,) for axis in axes)]):
            for start, stop in cuts:
                yield _cut(arrays, group, slice(start, stop))


def _cut(arrays: Arrays, axes: Collection[tuple[int, int]], part: slice) -> Arrays:
    def cut(position: int, array: Array) -> Array:
        index = tuple(part if (position, axis) in axes else slice(None) for axis in range(array.ndim))
        return array[index] if index else array

    return [None if array is None else cut(position, array) for position, array in enumerate(arrays)]
