"""The face detector's candidates on the Solvay photo, decoded from its stored outputs."""

import numpy as np

from tests.corpus import load_case, shared_path

INPUT_SIZE = (640, 448)


def solvay():
    """Boxes as `cx, cy, w, h` in the input's pixels, their scores, and the photo's path."""
    outputs = load_case("corpus/onnx/yunet")[2]
    boxes, scores = [], []
    for stride in (8, 16, 32):
        offsets = outputs[f"bbox_{stride}"][0]
        rows, columns = np.divmod(np.arange(len(offsets)), INPUT_SIZE[0] // stride)
        boxes.append(np.hstack([np.stack([columns, rows], 1) + offsets[:, :2], np.exp(offsets[:, 2:])]) * stride)
        scores.append(np.sqrt(outputs[f"cls_{stride}"] * outputs[f"obj_{stride}"])[0, :, 0])
    return np.concatenate(boxes), np.concatenate(scores), shared_path("corpus/photos/solvay.jpg")
