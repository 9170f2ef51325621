"""A detector's outputs for one picture, as real values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope_engine.analysis.nms.inputs import float32_array
from opscope_engine.data.inputs.assigning import read_feeds
from opscope_engine.data.pictures.shapes import layouts_for, takes_picture
from opscope_engine.errors import InvalidError
from opscope_engine.graph import Net
from opscope_engine.graph.editing import current_analysis
from opscope_engine.graph.run_scales import real_output
from opscope_engine.runtime.feeds import input_name
from opscope_engine.tensors import Array, TensorInfo, shape_text

_LEAST_SIDE = 8


@dataclass(frozen=True)
class Frame:
    """The picture as the model takes it."""

    name: str
    size: tuple[int, int]
    """Width, then height."""
    batch: int
    channels_last: bool


@dataclass(frozen=True, eq=False)
class Outputs:
    whole: Mapping[str, Array]
    """Each output with its whole batch."""
    frame: Frame
    item: int

    @property
    def tensors(self) -> dict[str, Array]:
        """One item's. Two axes are left as they are, since some exports have no batch axis."""
        batch = self.frame.batch
        return {
            name: array[self.item] if array.ndim > 2 and len(array) == batch else array
            for name, array in self.whole.items()
            if array.dtype.kind == "f"
        }

    @property
    def listing(self) -> str:
        return ", ".join(f"{name!r} {shape_text(array.shape)}" for name, array in self.whole.items())


def picture_frame(net: Net, feeds: Any) -> Frame | None:
    """Of the first input that takes a picture. Its feed gives the size, or else the shape that it declares."""
    given = read_feeds(net, {} if feeds is None else feeds)
    if not isinstance(given, Mapping):
        raise InvalidError(f"feeds must map input names to arrays, not be a {type(feeds).__name__}")
    shapes = {input_name(net, key): np.shape(value) for key, value in given.items()}
    for name, info in net.inputs.items():
        shape = shapes.get(name, info.shape)
        # Without a batch axis, only three channels tell a picture from a table.
        if shape is not None and takes_picture(TensorInfo(shape)) and (len(shape) > 3 or 3 in shape):
            layout = next(layout for layout in layouts_for(shape) if "C" in layout)
            sizes = dict(zip(layout, shape, strict=True))
            width, height, batch = sizes["W"], sizes["H"], sizes.get("N")
            if isinstance(width, int) and isinstance(height, int) and min(width, height) >= _LEAST_SIDE:
                return Frame(name, (width, height), batch if isinstance(batch, int) else 1, layout.endswith("C"))
    return None


def checked_outputs(net: Net, feeds: Any, outputs: Any, item: int) -> Outputs:
    if not isinstance(net, Net):
        raise InvalidError(f"decode_boxes takes a Net first, not a {type(net).__name__}. See opscope.load")
    if (frame := picture_frame(net, feeds)) is None:
        raise InvalidError("boxes are measured in a picture, but no input of the model was fed one")
    if isinstance(item, bool) or not isinstance(item, int | np.integer) or not 0 <= item < frame.batch:
        raise InvalidError(f"item must be from 0 to {frame.batch - 1}, a place in the batch, not {item!r}")
    listed = [outputs] if isinstance(outputs, np.ndarray) else outputs
    if isinstance(listed, Sequence) and not isinstance(listed, str) and len(listed) == len(net.outputs):
        outputs = dict(zip(net.outputs, listed, strict=True))
    if not isinstance(outputs, Mapping):
        raise InvalidError(f"outputs must be what Session.run gives, or a list of the model's {len(net.outputs)}")
    real = {str(name): _real(net, str(name), value) for name, value in outputs.items()}
    return Outputs(real, frame, int(item))


def _real(net: Net, name: str, value: Any) -> Array:
    if isinstance(value, np.ndarray) and value.dtype.kind in "OSUb":
        return value
    stored = float32_array(f"output {name!r}", value)
    return stored if stored is value else real_output(current_analysis(net), name, np.asarray(value)).astype(np.float32)
