"""Decoding a detector's outputs into boxes."""

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast, chosen, shape_of
from opscope_engine.ops.paddle.table import FLOATS, op, required
from opscope_engine.ops.paddle.terms import counted, part


def _halves(g: Expansion, boxes: Term) -> tuple[Term, ...]:
    return g.add("Split", boxes, [2, 2], axis=-1, outputs=2)


@op(
    "box_coder",
    "Detection",
    "PriorBox TargetBox PriorBoxVar?",
    "OutputBox",
    {"code_type": "decode_center_size", "box_normalized": True, "axis": 0, "variance": FLOATS},
)
def box_coder(g: Expansion, priors: Term, targets: Term, variances: Term | None) -> Term:
    """Turns offsets from prior boxes into corners, or corners into such offsets."""
    decodes = chosen(g, "code_type", {"decode_center_size": True, "encode_center_size": False})
    shape_of(priors, 2)
    shape_of(targets, 3 if decodes else 2)
    variances = variances or g.constant([g.attrs["variance"] or (1.0,) * 4])
    if decodes and g.attrs["axis"]:
        priors, variances = (g.add("Unsqueeze", term, [1]) for term in (priors, variances))
    # In pixels, both corners belong to the box.
    extra = 0.0 if g.attrs["box_normalized"] else 1.0
    low, high = _halves(g, priors)
    sides = g.add("Add", g.add("Sub", high, low), extra)
    centres = g.add("Add", low, g.add("Mul", sides, 0.5))
    if not decodes:
        low, high = _halves(g, g.add("Unsqueeze", targets, [1]))
        shifts = g.add("Div", g.add("Sub", g.add("Mul", g.add("Add", low, high), 0.5), centres), sides)
        growths = g.add("Log", g.add("Abs", g.add("Div", g.add("Add", g.add("Sub", high, low), extra), sides)))
        return g.add("Div", g.add("Concat", shifts, growths, axis=-1), variances)
    shifts, growths = _halves(g, g.add("Mul", targets, variances))
    centres = g.add("Add", g.add("Mul", shifts, sides), centres)
    reaches = g.add("Mul", g.add("Mul", g.add("Exp", growths), sides), 0.5)
    far = g.add("Sub", g.add("Add", centres, reaches), extra)
    return g.add("Concat", g.add("Sub", centres, reaches), far, axis=-1)


_YOLO = {
    "anchors": required("ints"),
    "class_num": required("int"),
    "conf_thresh": 0.01,
    "downsample_ratio": 32,
    "clip_bbox": True,
    "scale_x_y": 1.0,
}


@op("yolo_box", "Detection", "X ImgSize", "Boxes Scores", _YOLO)
def yolo_box(g: Expansion, x: Term, image_sizes: Term) -> tuple[Term, Term]:
    """YOLOv3's boxes, in pixels, and class scores. Both are zero where the confidence is below conf_thresh."""
    attrs, (batch, channels, rows, columns) = g.attrs, shape_of(x, 4)
    anchors, classes = len(attrs["anchors"]) // 2, attrs["class_num"]
    if not anchors or len(attrs["anchors"]) % 2 or classes < 1:
        raise InvalidError("it takes a width and a height for each anchor, and at least one class")
    if isinstance(channels, int) and channels != anchors * (5 + classes):
        raise ShapeError(f"input {x.name!r} has {channels} channels, not {anchors} anchors × (5 + {classes} classes)")
    if not (isinstance(rows, int) and isinstance(columns, int)):
        count = dims.product((anchors, rows, columns))
        return Term((batch, count, 4), x.dtype), Term((batch, count, classes), x.dtype)

    # From here on: [batch, anchor, row, column, value].
    cells = g.add("Transpose", g.add("Reshape", x, [0, anchors, 5 + classes, rows, columns]), perm=(0, 1, 3, 4, 2))
    image = g.add("Reshape", cast(g, g.add("Gather", image_sizes, [1, 0], axis=1), np.float32), [0, 1, 1, 1, 2])
    across = g.add("Mul", g.add("Reshape", counted(g, columns), [-1, 1]), [1, 0])
    down = g.add("Mul", g.add("Reshape", counted(g, rows), [-1, 1, 1]), [0, 1])
    corners = g.add("Add", g.add("Add", across, down), (1 - attrs["scale_x_y"]) / 2)
    places = g.add("Add", g.add("Mul", g.add("Sigmoid", part(g, cells, 0, 2)), attrs["scale_x_y"]), corners)
    # Paddle-Lite divides both axes by the number of rows.
    centres = g.add("Div", g.add("Mul", places, image), rows)
    sides = g.add(
        "Mul", g.add("Exp", part(g, cells, 2, 4)), np.array(attrs["anchors"], np.float32).reshape(-1, 1, 1, 2)
    )
    reaches = g.add("Div", g.add("Mul", sides, image), 2.0 * attrs["downsample_ratio"] * rows)
    low, high = g.add("Sub", centres, reaches), g.add("Add", centres, reaches)
    if attrs["clip_bbox"]:
        low, high = g.add("Max", low, 0), g.add("Min", high, g.add("Sub", image, 1))
    confidence = g.add("Sigmoid", part(g, cells, 4, 5))
    is_faint = g.add("Less", confidence, attrs["conf_thresh"])
    scores = g.add("Mul", g.add("Sigmoid", part(g, cells, 5, 5 + classes)), confidence)
    boxes = g.add("Where", is_faint, 0, g.add("Concat", low, high, axis=-1))
    return g.add("Reshape", boxes, [0, -1, 4]), g.add("Reshape", g.add("Where", is_faint, 0, scores), [0, -1, classes])
