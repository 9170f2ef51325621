"""Pictures of circles, squares and triangles with their true boxes, and the score of a detector on them."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ("circle", "square", "triangle")
SIZE = 128
SUPERSAMPLING = 3


@dataclass(frozen=True)
class Scene:
    pixels: np.ndarray  # uint8 [row, column, RGB]
    boxes: np.ndarray  # float32 [object, (x0, y0, x1, y1)]
    classes: np.ndarray  # int64 [object]


def draw_scene(rng: np.random.Generator) -> Scene:
    """One to five shapes on a soft, noisy background. They may overlap, but none is mostly hidden."""
    pixels = _background(rng)
    boxes: list[np.ndarray] = []
    classes = []
    wanted = rng.integers(1, 6)
    for _ in range(4 * wanted):
        kind = int(rng.integers(len(CLASSES)))
        outline = _outline(rng, CLASSES[kind])
        box = np.concatenate([outline.min(axis=0), outline.max(axis=0)])
        if any(_intersection(box, other) > 0.3 * min(_area(box), _area(other)) for other in boxes):
            continue
        _paint(rng, pixels, outline)
        boxes.append(box)
        classes.append(kind)
        if len(boxes) == wanted:
            break
    pixels += rng.standard_normal(pixels.shape, np.float32) * rng.uniform(0, 8)
    return Scene(pixels.round().clip(0, 255).astype(np.uint8), np.array(boxes, np.float32), np.array(classes, np.int64))


def as_input(pixels: np.ndarray) -> np.ndarray:
    """A picture as the detector takes it: float32 NCHW, from 0 to 1."""
    return pixels.transpose(2, 0, 1)[None].astype(np.float32) / 255


def count_hits(scene: Scene, boxes: np.ndarray, classes: np.ndarray, least_iou: float = 0.5) -> int:
    """How many detections, taken best first, each claim a different true object of their class."""
    unclaimed = set(range(len(scene.boxes)))
    for box, kind in zip(boxes, classes, strict=True):
        overlaps = {index: _iou(box, scene.boxes[index]) for index in unclaimed if scene.classes[index] == kind}
        if overlaps and max(overlaps.values()) >= least_iou:
            unclaimed.remove(max(overlaps, key=overlaps.__getitem__))
    return len(scene.boxes) - len(unclaimed)


def _background(rng: np.random.Generator) -> np.ndarray:
    knots = rng.integers(2, 6)
    coarse = rng.uniform(0, 255, 3) + rng.normal(0, rng.uniform(0, 30), (knots, knots, 3))
    smooth = Image.fromarray(coarse.clip(0, 255).astype(np.uint8)).resize((SIZE, SIZE), Image.Resampling.BICUBIC)
    return np.array(smooth, np.float32)


def _outline(rng: np.random.Generator, kind: str) -> np.ndarray:
    """The corners of a regular polygon, at any angle, wholly inside the picture."""
    corners, stretch = {"circle": (48, 1.0), "square": (4, 1.2), "triangle": (3, 1.3)}[kind]
    angles = rng.uniform(0, 2 * np.pi) + np.arange(corners) * 2 * np.pi / corners
    outline = stretch * rng.uniform(9, 26) * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return outline + rng.uniform(-outline.min(axis=0), SIZE - outline.max(axis=0))


def _paint(rng: np.random.Generator, pixels: np.ndarray, outline: np.ndarray) -> None:
    mask = Image.new("L", (SIZE * SUPERSAMPLING,) * 2)
    ImageDraw.Draw(mask).polygon((outline * SUPERSAMPLING).ravel().tolist(), fill=255)
    cover = np.asarray(mask.reduce(SUPERSAMPLING), np.float32)[..., None] / 255
    beneath = pixels[cover[..., 0] > 0.5].mean(axis=0)
    colour = rng.uniform(0, 255, 3)
    while np.linalg.norm(colour - beneath) < 90:
        colour = rng.uniform(0, 255, 3)
    pixels += cover * (colour.astype(np.float32) - pixels)


def _area(box: np.ndarray) -> float:
    return float(np.prod((box[2:] - box[:2]).clip(min=0)))


def _intersection(a: np.ndarray, b: np.ndarray) -> float:
    return _area(np.concatenate([np.maximum(a[:2], b[:2]), np.minimum(a[2:], b[2:])]))


def _iou(a: np.ndarray, b: np.ndarray) -> float:
    shared = _intersection(a, b)
    return shared / (_area(a) + _area(b) - shared)
