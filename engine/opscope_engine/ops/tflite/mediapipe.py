"""MediaPipe's custom ops, as its CPU kernels compute them. Its transposed convolution is with the others."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.composites import stacked, window_places
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import (
    at_least,
    cast,
    channels_first,
    channels_last,
    described,
    dtype_of,
    flat,
    reshaped,
    sizes_of,
)
from opscope_engine.ops.tflite.operands import activated
from opscope_engine.ops.tflite.options import attributes_of
from opscope_engine.ops.tflite.table import op
from opscope_engine.ops.tflite.windows import is_same, paddings

_POOL = attributes_of("MAX_POOL_2D")
_HALVING = dict.fromkeys(("stride_w", "stride_h", "filter_width", "filter_height"), 2)
_OUTPUT_SIZE = dict.fromkeys(("output_height", "output_width"), Attribute("int", required=True))


def _floats(*terms: Term) -> None:
    for term in terms:
        if dtype_of(term) != np.float32:
            raise ShapeError(f"input {term.name!r} is {dtype_of(term).name}, but MediaPipe's op takes only float32")


def _window(g: Expansion) -> tuple[list[int], list[int]]:
    """The kernel and the strides, height first."""
    kernel = [at_least(g, f"filter_{side}", 1) for side in ("height", "width")]
    return kernel, [at_least(g, f"stride_{axis}", 1) for axis in "hw"]


@op(
    "MaxPoolingWithArgmax2D",
    family="Pooling",
    inputs="input",
    outputs="output indices",
    attributes=_POOL,
    defaults=_HALVING,
)
def pool_with_argmax(g: Expansion, x: Term) -> Sequence[Term]:
    """Each window's peak, and as a float its first place in that window: `row × filter_width + column + 0.1`."""
    _floats(x)
    (batch, *sizes, channels), (kernel, strides) = sizes_of(x, 4), _window(g)
    (top, bottom), (left, right) = (
        paddings(is_same(g.attrs), *axis) for axis in zip(sizes, kernel, strides, strict=True)
    )
    height, width = sizes[0] + top + bottom, sizes[1] + left + right
    padded = g.add("Pad", x, [0, top, left, 0, 0, bottom, right, 0], -np.inf)
    places = window_places(g, (height, width), kernel, strides)
    windows = g.add("Gather", reshaped(g, padded, batch, height * width, channels), places, axis=1)
    first = cast(g, g.add("ArgMax", windows, axis=1, keepdims=0), np.float32)
    return activated(g, g.add("ReduceMax", windows, [1], keepdims=0)), g.add("Add", first, 0.1)


@op("MaxUnpooling2D", family="Pooling", inputs="input indices", attributes=_POOL, defaults=_HALVING)
def unpool(g: Expansion, x: Term, indices: Term) -> Term:
    """Zeros, a filter's size times as large, with each value at the place that MaxPoolingWithArgmax2D gave."""
    _floats(x, indices)
    (batch, *sizes, channels), (kernel, strides) = sizes_of(x, 4), _window(g)
    if sizes_of(indices, 4) != sizes_of(x):
        raise ShapeError(f"inputs {described(x)} and {described(indices)} must have one shape")
    (height, width), whole = (size * taps for size, taps in zip(sizes, kernel, strict=True)), cast(g, indices, np.int64)
    within, places = (g.add("Div", whole, kernel[1]), g.add("Mod", whole, kernel[1])), []
    fits = g.add("GreaterOrEqual", whole, 0)
    for axis, (size, taps, stride) in enumerate(zip(sizes, kernel, strides, strict=True)):
        begin = -(max((size - 1) * stride + taps - size * taps, 0) // 2)
        starts = reshaped(g, g.add("Range", begin, begin + size * stride, stride), size, *[1] * (2 - axis))
        places.append(place := g.add("Add", starts, within[axis]))
        fits = g.add("And", fits, g.add("And", g.add("GreaterOrEqual", place, 0), g.add("Less", place, size * taps)))
    # A place outside the picture becomes one that the scatter refuses.
    place = g.add("Where", fits, g.add("Add", g.add("Mul", places[0], width), places[1]), height * width)
    zeros, rows = (
        g.add("Expand", np.float32(0), [batch, height * width, channels]),
        (batch, sizes[0] * sizes[1], channels),
    )
    y = g.add("ScatterElements", zeros, reshaped(g, place, *rows), reshaped(g, x, *rows), axis=1)
    return reshaped(g, y, batch, height, width, channels)


def _affine(g: Expansion, matrix: Term, points: Term) -> Term:
    """`points [..., 2]` through the first two rows of a 4×4 matrix, with z = 0."""
    if sizes_of(matrix)[-2:] != (4, 4) or np.prod(sizes_of(matrix)) != 16:
        raise ShapeError(f"input {described(matrix)} must be one matrix of 4×4")
    linear, shift = (g.add("Gather", flat(g, matrix), places) for places in ([[0, 4], [1, 5]], [3, 7]))
    return g.add("Add", g.add("MatMul", points, linear), shift)


@op("TransformLandmarks", family="Signal", inputs="landmarks matrix", attributes={})
def transform_landmarks(g: Expansion, x: Term, matrix: Term) -> Term:
    """Moves the x and y of `[1, count, 2 or 3]` points by a 4×4 matrix. A z stays."""
    _floats(x, matrix)
    if (depth := sizes_of(x, 3)[2]) not in (2, 3):
        raise ShapeError(f"input {described(x)} must hold points of 2 or 3 numbers")
    moved = _affine(g, matrix, g.add("Slice", x, [0], [2], [2]))
    return moved if depth == 2 else g.add("Concat", moved, g.add("Slice", x, [2], [3], [2]), axis=2)


@op("TransformTensorBilinear", family="Signal", inputs="input matrix", attributes=_OUTPUT_SIZE)
def transform_bilinear(g: Expansion, x: Term, matrix: Term) -> Term:
    """Samples one picture where a 4×4 matrix takes the output's pixel centres. Outside the picture it gives 0."""
    _floats(x, matrix)
    batch, height, width, _ = sizes_of(x, 4)
    if batch != 1:
        raise ShapeError(f"input {described(x)} must be one picture")
    rows, columns = (at_least(g, name, 1) for name in _OUTPUT_SIZE)
    down, across = (g.add("Add", cast(g, g.add("Range", 0, size, 1), np.float32), 0.5) for size in (rows, columns))
    centres = [g.add("Expand", axis, [1, rows, columns]) for axis in (across, reshaped(g, down, rows, 1))]
    places = g.add("Sub", _affine(g, matrix, stacked(g, centres, 3)), 0.5)
    last = np.array([width - 1, height - 1], np.float32)
    grid = g.add("Sub", g.add("Div", places, np.maximum(last, 1) / 2), 1.0)
    sampled = channels_last(g, g.add("GridSample", channels_first(g, x), grid, align_corners=1))
    beyond = g.add("ReduceMax", g.add("Max", g.add("Neg", places), g.add("Sub", places, last)), [3])
    return g.add("Where", g.add("Greater", beyond, 0.0), 0.0, sampled)


_CROP = {
    **_OUTPUT_SIZE,
    **dict.fromkeys(("left_rotation_idx", "right_rotation_idx"), Attribute("int", 0)),
    **dict.fromkeys(("scale_x", "scale_y"), Attribute("float", required=True)),
    "subset_idxs": Attribute("ints", required=True),
    "target_rotation_radians": Attribute("float", 0.0),
}


@op("Landmarks2TransformMatrix", family="Signal", inputs="landmarks", attributes=_CROP)
def crop_matrix(g: Expansion, x: Term) -> Term:
    """The 4×4 matrix from an output's pixels to the box about `subset_idxs`, turned so that two landmarks lie level."""
    _floats(x)
    attrs, count = g.attrs, int(np.prod(sizes_of(x))) // 3
    picked = [attrs["left_rotation_idx"], attrs["right_rotation_idx"], *attrs["subset_idxs"]]
    if len(picked) < 3 or not 0 <= min(picked) <= max(picked) < count:
        raise InvalidError(f"its indices must name some of the {count} landmarks in {described(x)}")
    points = g.add("Slice", reshaped(g, x, count, 3), [0], [2], [1])
    line = g.add("Sub", g.add("Gather", points, picked[1]), g.add("Gather", points, picked[0]))
    length = g.add("Sqrt", g.add("ReduceSum", g.add("Mul", line, line)))
    direction = g.add("Where", g.add("Equal", length, 0.0), [1.0, 0.0], g.add("Div", line, length))
    with np.errstate(all="ignore"):
        cos, sin = np.cos(attrs["target_rotation_radians"]), np.sin(attrs["target_rotation_radians"])
    # From the box's axes to the picture's, by the line's angle less the target.
    parts = np.array([[cos, sin, -sin, cos], [sin, -cos, cos, sin]], np.float32)
    turn = reshaped(g, g.add("MatMul", direction, parts), 2, 2)
    level = g.add("MatMul", g.add("Gather", points, picked[2:]), turn)
    low, high = (g.add(reduction, level, [0]) for reduction in ("ReduceMin", "ReduceMax"))
    size = np.array([at_least(g, "output_width", 1), at_least(g, "output_height", 1)], np.float32)
    scales = np.array([attrs["scale_x"], attrs["scale_y"]], np.float32) / size
    linear = g.add("Mul", turn, g.add("Mul", g.add("Sub", high, low), scales))
    centre = g.add("MatMul", turn, g.add("Transpose", g.add("Mul", g.add("Add", low, high), 0.5)))
    shift = g.add("Sub", centre, g.add("MatMul", linear, size.reshape(2, 1) / 2))
    upper = g.add("Concat", linear, np.zeros((2, 1), np.float32), shift, axis=1)
    return reshaped(g, g.add("Concat", upper, np.eye(4, dtype=np.float32)[2:], axis=0), 1, 4, 4)
