"""The layout, size and channels of a picture, read from the input that takes it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from opscope_engine.data.inputs.settings import LAYOUTS, Assumptions, Settings
from opscope_engine.errors import FeedError
from opscope_engine.graph import analyse
from opscope_engine.graph.structure import Graph
from opscope_engine.runtime import seeded_feeds
from opscope_engine.tensors import Dim, Shape, TensorInfo

Size: TypeAlias = tuple[int, int]
"""Width, then height."""

LONGEST_OPEN_SIDE = 1280
_CHANNEL_COUNTS = (3, 1, 4)
_STRIDES = (32, 64, 128)


@dataclass(frozen=True)
class Frame:
    layout: str
    size: Size
    channels: int
    batch: int = 1
    is_flat: bool = False
    """The input takes each picture as one row."""

    @property
    def shape(self) -> tuple[int, ...]:
        sizes = {"N": self.batch, "C": self.channels, "H": self.size[1], "W": self.size[0]}
        return tuple(sizes[axis] for axis in self.layout)


def layouts_for(shape: Shape | None) -> list[str]:
    """Those in which the shape could hold a picture, likeliest first."""
    if shape is None or _is_flat(shape):
        return ["NCHW", "NHWC"] if shape is None else ["NHWC", "NCHW"]

    def unlikeliness(layout: str) -> tuple[int, bool]:
        dims = dict(zip(layout, shape, strict=True))
        narrow_sides = sum(isinstance(dims[side], int) and dims[side] in _CHANNEL_COUNTS for side in "HW")
        return narrow_sides, not (isinstance(dims.get("C"), int) or str(dims.get("C")).lower().startswith("c"))

    def can_hold(layout: str) -> bool:
        channels = shape[layout.index("C")] if "C" in layout else 1
        return not isinstance(channels, int) or channels in _CHANNEL_COUNTS

    return sorted((layout for layout in LAYOUTS if len(layout) == len(shape) and can_hold(layout)), key=unlikeliness)


def takes_picture(info: TensorInfo) -> bool:
    """Whether a picture is the likely thing to give it."""
    return info.shape is not None and len(info.shape) > 2 and any("C" in layout for layout in layouts_for(info.shape))


def frame_for(net: Graph, name: str, info: TensorInfo, own: Size, settings: Settings, assumed: Assumptions) -> Frame:
    """`own` is the picture's size."""
    layouts = layouts_for(info.shape)
    if not layouts or (info.shape is not None and 0 in info.shape):
        raise FeedError(f"input {name!r} is {info}, which cannot hold a picture of 1, 3 or 4 channels")
    layout = settings.layout or layouts[0]
    if layout not in layouts and info.shape is not None:
        raise FeedError(f"input {name!r} is {info}, so its layout cannot be {layout}. It can be {' or '.join(layouts)}")
    if settings.layout is None:
        assumed.append(("layout", f"The input's layout is {layout}."))
    if info.shape is not None and _is_flat(info.shape):
        return _flat_frame(name, info, layout, settings, assumed)

    dims: dict[str, Dim] = dict(zip(layout, info.shape or (None,) * len(layout), strict=True))
    channels, batch = dims.get("C", 1), dims.get("N")
    channels = channels if isinstance(channels, int) else 1 if settings.channels == "gray" else 3
    batch = batch if isinstance(batch, int) else 1
    if settings.size:
        return Frame(layout, settings.size, channels, batch)
    width, height = dims["W"], dims["H"]
    if isinstance(width, int) and isinstance(height, int):
        return Frame(layout, (width, height), channels, batch)

    frames = (Frame(layout, size, channels, batch) for size in _open_sizes(own, width, height))
    frame = _first_that_works(net, name, info, list(dict.fromkeys(frames)))
    how = "the picture's own" if frame.size == own else f"{frame.size[0]} × {frame.size[1]}"
    assumed.append(("size", f"The model leaves the size open: it is {how}."))
    return frame


def _is_flat(shape: Shape) -> bool:
    return 0 < len(shape) < 3 and isinstance(shape[-1], int) and (len(shape) == 1 or not _is_side(shape[0]))


def _is_side(dim: Dim) -> bool:
    return isinstance(dim, int) and dim > 1


def _flat_frame(name: str, info: TensorInfo, layout: str, settings: Settings, assumed: Assumptions) -> Frame:
    assert info.shape is not None
    count = int(info.shape[-1] or 0)
    for channels in (1, 3):
        width, height = settings.size or (math.isqrt(count // channels),) * 2
        if width * height * channels == count > 3:
            if settings.size is None:
                assumed.append(("size", f"Its {count:,} values are a picture of {width} × {height} in one row."))
            return Frame(layout, (width, height), channels, is_flat=True)
    raise FeedError(
        f"input {name!r} is {info}. If those are a picture's pixels in one row, give the size that they have"
    )


def _open_sizes(own: Size, width: Dim, height: Dim) -> Iterator[Size]:
    """The picture's proportions as they are, and then in the multiples that nets with strides need."""
    if isinstance(width, int):
        factor = width / own[0]
    elif isinstance(height, int):
        factor = height / own[1]
    else:
        factor = min(1, LONGEST_OPEN_SIDE / max(own))
    sides = (max(own),) * 2 if width is not None and width == height else own
    for stride in (1, *_STRIDES):
        across, down = (max(round(side * factor / stride), 1) * stride for side in sides)
        yield width if isinstance(width, int) else across, height if isinstance(height, int) else down


def _first_that_works(net: Graph, name: str, info: TensorInfo, frames: list[Frame]) -> Frame:
    def faults(inputs: dict[str, TensorInfo]) -> int:
        return sum(len(graph.problems) for _, graph in analyse(net, {**net.inputs, **inputs}).everywhere())

    # An unknown op fails at any size.
    hopeless = faults({})
    for frame in frames:
        if faults({name: TensorInfo(frame.shape, info.dtype, info.quantization)}) <= hopeless:
            return frame
    first = frames[0]
    found = dict(zip(first.layout, seeded_feeds(net)[0][name].shape, strict=False))
    return Frame(first.layout, (found["W"], found["H"]), first.channels, first.batch) if "W" in found else first
