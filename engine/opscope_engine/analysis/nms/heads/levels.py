"""Outputs with a row for each cell or anchor of some grids, whatever their layout and however they are split."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from opscope_engine.analysis.nms.heads.attempt import Attempt, Misfit, is_probability
from opscope_engine.analysis.nms.heads.outputs import Frame, Outputs
from opscope_engine.tensors import Array

Size: TypeAlias = tuple[int, int]

USUAL_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (8, 16, 32, 64, 128), (4, 8, 16, 32), (16, 32))
_STRIDES = (4, 8, 16, 32, 64, 128)
_MAP_STRIDES = (1, 2, *_STRIDES)
_BOX_WORDS = ("box", "reg", "loc")


@dataclass(frozen=True, eq=False)
class Part:
    """`[rows, columns]` of one output, or of its like at each level."""

    name: str
    values: Array
    is_map: bool = False

    @property
    def width(self) -> int:
        return int(self.values.shape[1])


@dataclass(frozen=True, eq=False)
class Stack:
    """Parts with the same rows, the widest first. `counts` has the rows of each level, the finest first."""

    parts: list[Part]
    counts: list[int]

    def __len__(self) -> int:
        return sum(self.counts)

    def split(self, widths: Sequence[int]) -> tuple[Part, list[Part]]:
        """The part that holds boxes, which has one of these widths, and the others."""
        fitting = [part for part in self.parts if part.width in widths]
        if not fitting or len(self.parts) < 2:
            raise Misfit(f"it needs one output of boxes, with {widths[0]} numbers each, and another of scores")

        def unlikeliness(part: Part) -> tuple[bool, bool, int]:
            is_named = any(word in part.name.lower() for word in _BOX_WORDS)
            return not is_named, is_probability(part.values), widths.index(part.width)

        boxes = min(fitting, key=unlikeliness)
        return boxes, [part for part in self.parts if part is not boxes]


@dataclass(frozen=True, eq=False)
class Grid:
    """For each row, its cell as `[N, 2]` of x and y, its `[N, 1]` stride, and the `[N, 2]` size of its level."""

    cells: Array
    strides: Array
    extents: Array


def cells_across(size: Size, stride: int) -> Size:
    return math.ceil(size[0] / stride), math.ceil(size[1] / stride)


def cell_count(size: Size, stride: int) -> int:
    return math.prod(cells_across(size, stride))


def grid_of(size: Size, strides: Sequence[int], per_cell: Sequence[int]) -> Grid:
    """Level by level and row by row, with the anchors of a cell together."""
    levels = []
    for stride, repeats in zip(strides, per_cell, strict=True):
        across, down = cells_across(size, stride)
        y, x = np.divmod(np.arange(across * down * repeats) // repeats, across)
        levels.append(np.stack(np.broadcast_arrays(x, y, stride, across, down), axis=1))
    table = np.concatenate(levels).astype(np.float32)
    return Grid(table[:, :2], table[:, 2:3], table[:, 3:])


def stack_of(outputs: Outputs) -> Stack:
    """The levels are the groups of outputs that have the same widths. Others, such as masks, are left out."""
    tensors, groups = outputs.tensors, dict[int, list[Part]]()
    orders = [set(_map_orders(array, outputs.frame)) for array in tensors.values()]
    channels_last = next((order.pop() for order in orders if len(order) == 1), outputs.frame.channels_last)
    for name, array in tensors.items():
        if array.size and (part := _part(name, array, outputs.frame, channels_last)):
            groups.setdefault(len(part.values), []).append(part)
    levels = [sorted(groups[count], key=lambda part: -part.width) for count in sorted(groups, reverse=True)]
    widths = [tuple(part.width for part in level) for level in levels]
    if not levels:
        raise Misfit("no output has a row for each box")
    # Beside rows, a lone map is a mask's prototypes or a recurrent state.
    alike = Counter(widths)
    chosen = max(range(len(levels)), key=lambda at: (alike[widths[at]], not levels[at][0].is_map))
    levels = [level for level, own in zip(levels, widths, strict=True) if own == widths[chosen]]
    parts = [
        Part(same[0].name, np.concatenate([part.values for part in same]), same[0].is_map)
        for same in zip(*levels, strict=True)
    ]
    return Stack(parts, [len(level[0].values) for level in levels])


def _map_orders(array: Array, frame: Frame) -> Iterator[bool]:
    """Whether the channels are last, for each way in which this is a feature map of the picture."""
    grids = {cells_across(frame.size, stride)[::-1] for stride in _MAP_STRIDES}
    if array.ndim == 3:
        yield from (last for last, sides in ((False, array.shape[1:]), (True, array.shape[:2])) if sides in grids)


def _part(name: str, array: Array, frame: Frame, channels_last: bool) -> Part | None:
    if orders := list(_map_orders(array, frame)):
        cells = array if (orders[0] if len(orders) == 1 else channels_last) else array.transpose(1, 2, 0)
        return Part(name, cells.reshape(-1, cells.shape[2]), is_map=True)
    if array.ndim == 4:
        # YOLOv5's [anchors, H, W, columns], or [H, W, anchors, columns]
        cells = array.transpose(1, 2, 0, 3) if list(_map_orders(array[..., 0], frame)) == [False] else array
        return Part(name, cells.reshape(math.prod(cells.shape[:2]), -1), is_map=True)
    sides = [side for side in array.shape if side > 1]
    if not 0 < len(sides) < 3:
        return None
    if tuple(sides[::-1]) in {cells_across(frame.size, stride) for stride in (1, 2, 4)}:  # a mask
        return Part(name, array.reshape(-1, 1), is_map=True)
    rows = array.reshape(sides[0], -1)
    # YOLOv8 has a column for each box, and no batch of queries is as long as its grids.
    usual = {sum(cell_count(frame.size, stride) for stride in strides) for strides in USUAL_STRIDES}
    is_turned = rows.shape[1] > len(rows) and len(rows) not in usual
    return Part(name, rows.T if is_turned else rows)


def strides_of(attempt: Attempt, stack: Stack, per_cell: Sequence[int]) -> tuple[tuple[int, ...], int]:
    """The strides at which the stack's rows fill the input, and which of `per_cell` rows each cell then has."""
    size, counts = attempt.outputs.frame.size, stack.counts
    for repeats in per_cell:
        by_count = {cell_count(size, stride) * repeats: stride for stride in reversed(_STRIDES)}
        own = tuple(by_count.get(count, 0) for count in counts)
        for strides in [attempt.given["strides"]] if "strides" in attempt.given else [*USUAL_STRIDES, own]:
            rows = [cell_count(size, stride) * repeats for stride in strides if stride]
            if rows == counts or (len(counts) == 1 and sum(rows) == counts[0]):
                sentence = f"The strides are {', '.join(map(str, strides))}, whose grids give the {len(stack):,} rows."
                return attempt.setting("strides", strides, sentence), repeats
    which = f"the strides {attempt.given['strides']} do not" if "strides" in attempt.given else "no usual strides"
    raise Misfit(f"{which} give {' + '.join(map(str, counts))} rows on an input of {size[0]} × {size[1]}")


def even_grid(attempt: Attempt, stack: Stack, per_cell: Sequence[int] = (1,)) -> Grid:
    strides, repeats = strides_of(attempt, stack, per_cell)
    if repeats > 1:
        attempt.assumptions.append(f"Each cell has {repeats} rows.")
    return grid_of(attempt.outputs.frame.size, strides, [repeats] * len(strides))
