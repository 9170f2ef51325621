"""The last step of an SSD detector."""

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.ops.armnn.coding import FLOAT32, decoded
from opscope_engine.ops.armnn.layouts import sizes_of
from opscope_engine.ops.armnn.table import layer
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast


@layer(
    "DetectionPostProcess",
    family="Detection",
    inputs="boxEncodings scores anchors",
    outputs="boxes classes scores count",
    maxDetections=1,
    maxClassesPerDetection=1,
    detectionsPerClass=1,
    numClasses=1,
    scaleX=1.0,
    scaleY=1.0,
    scaleW=1.0,
    scaleH=1.0,
)
def detection_post_process(g: Expansion, encodings: Term, scores: Term, anchors: Term) -> list[Term]:
    """Decodes boxes to ymin, xmin, ymax, xmax, and suppresses overlapping ones. Score column 0 is the background."""
    most, per_box, classes = (g.attrs[name] for name in ("maxDetections", "maxClassesPerDetection", "numClasses"))
    regular, count = g.attrs["useRegularNms"], (*sizes_of(anchors), 0)[0]
    if [sizes_of(x) for x in (encodings, scores, anchors)] != [(1, count, 4), (1, count, classes + 1), (count, 4)]:
        raise ShapeError(f"for N boxes, its inputs must be [1, N, 4], [1, N, {classes + 1}] and [N, 4]")
    if min(most, per_box, classes, count) < 1:
        raise InvalidError("it needs at least one box, one class, and room for one detection")
    if min(per_box, classes) > 1 and not regular:
        raise UnsupportedError("without useRegularNms, opscope gives only one class for each detection")
    boxes = _corners(g, decoded(g, encodings), decoded(g, anchors))
    by_class = g.add("Slice", g.add("Transpose", decoded(g, scores), perm=(0, 2, 1)), [1], [classes + 1], [1])
    rivals = by_class if regular else g.add("ReduceMax", by_class, [1])
    # Arm NN keeps a score that equals the threshold, and ONNX does not.
    least = np.nextafter(np.float32(g.attrs["nmsScoreThreshold"]), np.float32(-np.inf))
    limit = g.attrs["detectionsPerClass"] if regular else most
    kept = g.add("NonMaxSuppression", boxes, rivals, [limit], [g.attrs["nmsIouThreshold"]], np.array([least]))

    # Spare rows, with a score that sorts last, bring the number of rows up to the output's.
    rows = most * per_box
    kept_scores = g.add("Pad", g.add("GatherND", rivals, kept), [0, most], -np.inf)
    best, order = g.add("TopK", kept_scores, [most], outputs=2)
    chosen = g.add("Gather", g.add("Pad", kept, [0, 0, most, 0]), order)
    box_numbers = g.add("Gather", chosen, 2, axis=1)
    if regular:
        labels = g.add("Gather", chosen, [1], axis=1)
    else:
        labels = g.add("Gather", g.add("ArgMax", by_class, axis=1), box_numbers, axis=2)
    found = g.add("Greater", best, -np.inf)

    def output(values: Term, *row: int) -> Term:
        values = g.add("Where", g.add("Reshape", found, [most, 1]), g.add("Reshape", values, [most, -1]), 0)
        return g.add("Reshape", g.add("Pad", values, [0, 0, rows - most, 0]), [1, rows, *row])

    return [
        output(g.add("Gather", boxes, box_numbers, axis=1), 4),
        output(cast(g, labels, FLOAT32)),
        output(best),
        g.add("ReduceSum", cast(g, found, FLOAT32), [0]),
    ]


def _corners(g: Expansion, encodings: Term, anchors: Term) -> Term:
    """Both come as centre y, centre x, height and width."""
    scaled = g.add("Div", encodings, [g.attrs["scale" + name] for name in "YXHW"])
    shift, growth = g.add("Split", scaled, axis=2, num_outputs=2, outputs=2)
    middle, size = g.add("Split", anchors, axis=1, num_outputs=2, outputs=2)
    centre = g.add("Add", g.add("Mul", shift, size), middle)
    half = g.add("Mul", g.add("Mul", g.add("Exp", growth), 0.5), size)
    return g.add("Concat", g.add("Sub", centre, half), g.add("Add", centre, half), axis=2)
