"""NMS as each runtime's source has it, a pair of boxes at a time, and the seeded scenes to try it on."""

import numpy as np

F = np.float32
RULES = ["onnx", "megengine", "tflite", "paddle", "paddle_pixels"]


def sides(box, others):
    return np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])


def area(boxes):
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def plain_iou(box, others, rules):
    if rules.startswith("paddle"):
        extra = F(rules == "paddle_pixels")

        def clamped(boxes):
            lengths = boxes[..., 2:] - boxes[..., :2]
            return np.where((lengths < 0).any(-1), F(0), (lengths + extra).prod(-1))

        apart = ((others[:, :2] > box[2:]) | (others[:, 2:] < box[:2])).any(1)
        shared = (sides(box, others) + extra).prod(1)
        return np.where(apart, F(0), shared / (clamped(box) + clamped(others) - shared))
    shared = np.maximum(sides(box, others), 0).prod(1)
    return np.where((area(box) > 0) & (area(others) > 0), shared / (area(box) + area(others) - shared), F(0))


def too_close(box, others, threshold, rules):
    finite = np.isfinite(others).all(1) & np.isfinite(box).all()
    if rules == "megengine":
        shared = np.maximum(sides(box, others), 0).prod(1)
        return finite & (shared > (area(box) + area(others) - shared) * threshold)
    overlap = plain_iou(box, others, rules)
    return finite & (~(overlap <= threshold) if rules.startswith("paddle") else overlap > threshold)


def prepared(boxes, rules):
    if rules != "onnx":
        return boxes
    return np.hstack([np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])])


def plain_nms(boxes, scores, threshold, rules="onnx", eta=1):
    """The kept indices, and each box's first suppressor or -1."""
    boxes, threshold = prepared(boxes, rules), F(threshold)
    order = sorted(range(len(boxes)), key=lambda at: (-scores[at], -at if rules == "megengine" else at))
    kept, suppressors = np.empty(0, np.int64), np.full(len(boxes), -1)
    with np.errstate(all="ignore"):
        for box in order:
            hits = too_close(boxes[box], boxes[kept], threshold, rules)
            if hits.any():
                suppressors[box] = kept[hits.argmax()]
                continue
            kept = np.append(kept, box)
            if threshold > 0.5:
                threshold *= F(eta)
    return kept, suppressors


def plain_soft_nms(boxes, scores, threshold, kind, floor, sigma=0.5):
    """Algorithm 1 of Bodla et al.: the kept indices, and their scores."""
    boxes, scores = prepared(boxes, "onnx"), scores.copy()
    waiting, kept = np.flatnonzero(scores > F(floor)), []
    while len(waiting):
        best = waiting[scores[waiting].argmax()]
        kept.append(best)
        waiting = waiting[waiting != best]
        with np.errstate(all="ignore"):
            overlap = plain_iou(boxes[best], boxes[waiting], "onnx")
        if kind == "linear":
            scores[waiting] *= np.where(overlap > F(threshold), 1 - overlap, F(1))
        else:
            scores[waiting] *= np.exp(-(overlap.astype(float) ** 2) / sigma).astype(F)
        waiting = waiting[scores[waiting] > F(floor)]
    return kept, scores[kept]


def clustered(random, count, to_an_object=4):
    objects = count // to_an_object + 1
    owner = random.integers(0, objects, count)
    sizes = random.uniform(20, 90, (objects, 2))[owner]
    centres = random.uniform(0, 70 * objects**0.5, (objects, 2))[owner] + random.normal(0, 0.1, (count, 2)) * sizes
    sizes = sizes * random.lognormal(0, 0.1, (count, 2))
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def _on_a_grid(random, count):
    """Exact ties with the threshold, shared edges, lines and points."""
    low = random.integers(0, 40, (count, 2))
    return np.hstack([low, low + random.integers(0, 5, (count, 2))])


def _flipped(random, count):
    boxes = clustered(random, count)
    for columns in ([2, 1, 0, 3], [0, 3, 2, 1], [2, 3, 0, 1]):
        chosen = random.random(count) < 0.03
        boxes[chosen] = boxes[chosen][:, columns]
    return boxes


def _slivers_flipped(random, count):
    """Small negative areas, which leave MegEngine enough boxes for the index to matter."""
    boxes = _on_a_grid(random, count) * 1.0
    boxes[::40, 2] = boxes[::40, 0] - 0.3
    return boxes


def _one_huge(random, count):
    boxes = clustered(random, count)
    boxes[random.integers(count)] = [-1e6, -1e6, 1e6, 1e6]
    return boxes


def _every_scale(random, count):
    scale = 10 ** random.uniform(-24, 24, (count // 3 + 1, 1))[np.arange(count) // 3]
    return (np.array([1, 1, 2, 2]) + random.normal(0, 0.1, (count, 4))) * scale


def _long_and_thin(random, count):
    low, sizes = random.uniform(0, 1000, (count, 2)), 10 ** random.uniform(0, 3, (count, 2))
    return np.hstack([low, low + sizes])


def _not_finite(random, count):
    boxes = clustered(random, count)
    boxes.flat[random.integers(0, boxes.size, count // 10)] = random.choice([np.nan, np.inf, -np.inf], count // 10)
    return boxes


SCENES = {
    "clustered": clustered,
    "on a grid": _on_a_grid,
    "flipped": _flipped,
    "slivers flipped": _slivers_flipped,
    "one huge": _one_huge,
    "every scale": _every_scale,
    "long and thin": _long_and_thin,
    "far from the origin": lambda random, count: clustered(random, count) / 16 - 2**23,
    "identical": lambda random, count: np.tile([1, 2, 5, 7], (count, 1)),
    "not finite": _not_finite,
}


def scene(name, count, seed=0):
    """Boxes, and scores with many ties."""
    random = np.random.default_rng(seed)
    return SCENES[name](random, count).astype(F), (random.integers(0, 200, count) / 200).astype(F)
