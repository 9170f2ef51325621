"""Outputs that hold known boxes, written cell by cell as each detector's training would have them."""

import math

import numpy as np

WIDTH, HEIGHT = 320, 256
BOXES = np.array([[30, 40, 70, 100], [150, 60, 290, 200], [210, 10, 240, 34]], np.float32)
SCORES, CLASSES = [0.9, 0.8, 0.7], [2, 0, 1]
STRIDES = (8, 16, 32)
OWN_STRIDES = (16, 32, 8)


def logit(p):
    return np.log(np.divide(p, np.subtract(1, p)))


def objects():
    for box, score, label in zip(BOXES, SCORES, CLASSES, strict=True):
        yield (box[:2] + box[2:]) / 2, box[2:] - box[:2], score, label


def grids(background, encode, repeats=1):
    """`[H, W, repeats, columns]` for each stride. `encode` gives the row of the cell under an object's centre."""
    noise = np.random.default_rng(0)
    levels = {}
    for stride in STRIDES:
        shape = HEIGHT // stride, WIDTH // stride, repeats, len(background)
        levels[stride] = np.multiply(background, noise.uniform(0.8, 1.2, shape)).astype(np.float32)
    for (centre, size, score, label), stride in zip(objects(), OWN_STRIDES, strict=True):
        x, y = cell = (centre // stride).astype(int)
        levels[stride][y, x, -1] = encode(centre / stride - cell, size, stride, score, label)
    return list(levels.values())


def flat(levels):
    return np.concatenate([level.reshape(-1, level.shape[-1]) for level in levels])[None]


def maps(levels, channels_last=False):
    merged = [level.reshape(1, *level.shape[:2], -1) for level in levels]
    return [level if channels_last else level.transpose(0, 3, 1, 2) for level in merged]


def apart(levels, *ends):
    return [flat([part]) for parts in zip(*(np.split(v, ends, -1) for v in levels), strict=True) for part in parts]


def one_hot(label, high, low=0.001, count=3):
    return np.where(np.arange(count) == label, high, low)


def yolox():
    def encode(offset, size, stride, score, label):
        return [*offset, *np.log(size / stride), score / 0.95, *one_hot(label, 0.95)]

    return grids([0.5, 0.4, 1, -0.2, 0.001, 0.3, 0.2, 0.1], encode)


def yunet():
    def encode(offset, size, stride, score, label):
        return [0.85, score**2 / 0.85, *offset, *np.log(size / stride), *[0] * 10]

    return apart(grids([0.5, 0.001, 0.5, 0.4, 1, -0.2, *[-0.3] * 10], encode), 1, 2, 6)


def scrfd():
    def encode(offset, size, stride, score, label):
        return [score, *(size / stride / 2 - offset), *(size / stride / 2 + offset), *[0] * 10]

    return [output[0] for output in apart(grids([0.02, 1, 1, 1, 1, *[-0.3] * 10], encode, repeats=2), 1, 5)]


def yolov5_raw():
    anchors = {8: (33, 23), 16: (59, 119), 32: (373, 326)}

    def encode(offset, size, stride, score, label):
        return logit([*(offset + 0.5) / 2, *np.sqrt(size / anchors[stride]) / 2, score / 0.95, *one_hot(label, 0.95)])

    return grids([0.1, -0.1, 0.2, -0.2, -8, -1, -2, -2], encode, repeats=3)


def yolov8_raw():
    def encode(offset, size, stride, score, label):
        sides = [*(size / stride / 2 - offset + 0.5), *(size / stride / 2 + offset - 0.5)]
        bins = np.log(np.maximum(1 - np.abs(np.arange(16) - np.reshape(sides, (4, 1))), 1e-9))
        return [*bins.ravel(), *logit(one_hot(label, score))]

    return grids([*np.tile(np.linspace(4, -3, 16), 4), -9, -9, -9], encode)


def fastestdet():
    cells = np.tile(np.float32([0.01, -0.3, 0.2, -1, 0.5, 0.4, 0.3, 0.3]), (1, HEIGHT // 16, WIDTH // 16, 1))
    for centre, size, score, label in objects():
        x, y = cell = (centre // 16).astype(int)
        box = *np.arctanh(centre / 16 - cell), *logit(size / (WIDTH, HEIGHT))
        cells[0, y, x] = [(score / 0.98**0.4) ** (1 / 0.6), *box, *one_hot(label, 0.98)]
    return cells


def yolo_rows(objectness, repeats=1, scale=1):
    """Decoded rows, in which an empty cell's box lies on that cell."""
    rows = []
    for stride, own in zip(STRIDES, (2, 0, 1), strict=True):
        centre, size, score, label = list(objects())[own]
        for y, x, anchor in np.ndindex(HEIGHT // stride, WIDTH // stride, repeats):
            if (x, y, anchor) == (*centre // stride, 0):
                scores = [score / 0.95, *one_hot(label, 0.95)] if objectness else one_hot(label, score)
                rows.append([*np.divide([*centre, *size], scale), *scores])
            else:
                box = np.divide([(x + 0.5) * stride, (y + 0.5) * stride, stride, stride], scale)
                rows.append([*box, *([0.001, 0.3, 0.2, 0.1] if objectness else [0.001, 0.002, 0.001])])
    return np.float32(rows)[None]


def anchors_of(strides, sizes, even=False):
    """`[N, 4]` centres and sizes in pixels."""
    anchors = []
    for stride, level in zip(strides, sizes, strict=True):
        across, down = math.ceil(WIDTH / stride), math.ceil(HEIGHT / stride)
        step = (WIDTH / across, HEIGHT / down) if even else (stride, stride)
        for y, x in np.ndindex(down, across):
            anchors += [[(x + 0.5) * step[0], (y + 0.5) * step[1], *np.broadcast_to(size, 2)] for size in level]
    return np.float32(anchors)


def ssd(anchors):
    """Offsets, and probabilities with the background first."""
    offsets = np.random.default_rng(0).normal(size=(len(anchors), 4)).astype(np.float32)
    scores = np.tile(np.float32([0.97, 0.01, 0.01, 0.01]), (len(anchors), 1))
    for centre, size, score, label in objects():
        row = np.abs(anchors - [*centre, *size]).sum(axis=1).argmin()
        offsets[row] = [*(centre - anchors[row, :2]) / anchors[row, 2:] / 0.1, *np.log(size / anchors[row, 2:]) / 0.2]
        scores[row] = one_hot(label + 1, score, (1 - score) / 3, 4)
    return [offsets[None], scores[None]]


def mediapipe(strides, counts, keypoints):
    centres = anchors_of(strides, [[1] * count for count in counts], even=True)[:, :2]
    offsets = np.tile(np.float32([-1, 2, 20, 20, *[-3] * 2 * keypoints]), (len(centres), 1))
    logits = np.full((len(centres), 1), -8, np.float32)
    for centre, size, score, _ in objects():
        row = np.abs(centres - centre).sum(axis=1).argmin()
        offsets[row, :4], logits[row] = [*(centre - centres[row]), *size], logit(score)
    return [offsets[None], logits[None]]


def detr(no_object):
    boxes = np.tile(np.float32([0.5, 0.5, 0.2, 0.2]), (100, 1))
    logits = np.tile(np.float32([-3, -3, -3, 6] if no_object else [-5, -5, -4]), (100, 1))
    for row, (centre, size, score, label) in enumerate(objects()):
        boxes[row] = np.divide([*centre, *size], (WIDTH, HEIGHT) * 2)
        logits[row] = (
            np.log(one_hot(label, score, (1 - score) / 3, 4)) + 3 if no_object else logit(one_hot(label, score))
        )
    return [logits[None], boxes[None]]


def padded(*columns):
    """A table of 20 rows, of which the objects are the first."""
    table = np.column_stack(columns).astype(np.float32)
    return np.pad(table, ((0, 20 - len(table)), (0, 0)))[None]
