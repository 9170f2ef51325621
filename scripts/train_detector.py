"""Train the example detector on drawn shapes, and write it and its sample pictures into `opscope.examples`.

pip install ".[train]"
python -m scripts.train_detector
"""

import argparse
import json
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from PIL import Image
from torch.nn import functional

from scripts.detector_model import CELLS, STRIDE, Detector, cell_centres, to_onnx
from scripts.shapes import CLASSES, SIZE, Scene, as_input, count_hits, draw_scene

EXAMPLES = Path(__file__).parents[1] / "workbench" / "opscope" / "examples"
TRAINING_SEED, HELD_OUT_SEED, SAMPLE_SEED = 0, 1, 2
BATCH = 8
SAMPLES = 6


def cell_targets(boxes: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's true box and one-hot class. All cells near an object's centre answer for it, so NMS has work."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    distances = np.linalg.norm(cell_centres()[:, None, :2] - centres, axis=-1)
    nearest = distances.argmin(axis=1)
    answering = distances.min(axis=1) < 1.35 * STRIDE
    one_hot = np.zeros((CELLS, len(CLASSES)), np.float32)
    one_hot[answering, classes[nearest[answering]]] = 1
    return boxes[nearest], one_hot


def training_batch(rng: np.random.Generator, scenes: list[Scene]) -> tuple[torch.Tensor, ...]:
    """Images, true boxes and one-hot classes, mirrored and recoloured at random."""
    chosen = [scenes[index] for index in rng.integers(len(scenes), size=BATCH)]
    pixels = torch.from_numpy(np.stack([scene.pixels for scene in chosen]))
    boxes = [scene.boxes for scene in chosen]
    if rng.random() < 0.5:
        pixels = pixels.transpose(1, 2)
        boxes = [box[:, [1, 0, 3, 2]] for box in boxes]
    if rng.random() < 0.5:
        pixels = pixels.flip(1, 2)
        boxes = [SIZE - box[:, [2, 3, 0, 1]] for box in boxes]
    if rng.random() < 0.5:
        pixels = 255 - pixels
    targets = [cell_targets(box, scene.classes) for box, scene in zip(boxes, chosen, strict=True)]
    true_boxes, one_hot = (torch.from_numpy(np.stack(part)) for part in zip(*targets, strict=True))
    return pixels.contiguous().permute(0, 3, 1, 2) / 255, true_boxes, one_hot


def paired_iou(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    def area(low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
        return (high - low).clamp(min=0).prod(dim=-1)

    shared = area(torch.maximum(a[:, :2], b[:, :2]), torch.minimum(a[:, 2:], b[:, 2:]))
    return shared / (area(a[:, :2], a[:, 2:]) + area(b[:, :2], b[:, 2:]) - shared)


def detection_loss(
    logits: torch.Tensor, boxes: torch.Tensor, true_boxes: torch.Tensor, one_hot: torch.Tensor
) -> torch.Tensor:
    answering = one_hot.any(dim=-1)
    iou = paired_iou(boxes[answering], true_boxes[answering])
    box_loss = (1 - iou).mean() + 0.05 * functional.l1_loss(boxes[answering], true_boxes[answering])

    # A cell's score learns how good its own box is, so NMS keeps the best box of each cluster.
    wanted = one_hot.clone()
    wanted[answering] *= iou.detach()[:, None]
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    score_loss = (cross_entropy * (logits.sigmoid() - wanted).abs()).sum() / answering.sum()
    return 2 * score_loss + box_loss


def train(steps: int) -> Detector:
    torch.manual_seed(TRAINING_SEED)
    rng = np.random.default_rng(TRAINING_SEED)
    scenes = [draw_scene(rng) for _ in range(steps // 2)]
    detector = Detector().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(detector.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=0.01, total_steps=steps, pct_start=0.1)
    for step in range(steps):
        images, true_boxes, one_hot = training_batch(rng, scenes)
        loss = detection_loss(*detector(images), true_boxes, one_hot)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 250 == 0:
            print(f"step {step} of {steps}: loss {loss.item():.3f}", flush=True)
    return detector.eval()


def report(model: Path, pictures: int = 1000) -> None:
    """Score the written file, not the PyTorch modules, so that a mistake in writing it shows too."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    rng = np.random.default_rng(HELD_OUT_SEED)
    hits = detections = objects = 0
    for _ in range(pictures):
        scene = draw_scene(rng)
        boxes, classes = session.run(["boxes", "classes"], {"image": as_input(scene.pixels)})
        hits += count_hits(scene, boxes, classes)
        detections += len(boxes)
        objects += len(scene.boxes)
    print(f"{pictures} held-out pictures, {objects} objects, IoU 0.5:")
    print(f"precision {hits / max(detections, 1):.3f}, recall {hits / objects:.3f}")


def write_samples(folder: Path) -> None:
    """Held-out pictures that each show all three classes."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(SAMPLE_SEED)
    samples = []
    while len(samples) < SAMPLES:
        scene = draw_scene(rng)
        if len(set(scene.classes)) == len(CLASSES):
            file = f"shapes_{len(samples)}.png"
            Image.fromarray(scene.pixels).save(folder / file, optimize=True)
            boxes = scene.boxes.astype(float).round(1).tolist()
            samples.append(json.dumps({"file": file, "boxes": boxes, "classes": scene.classes.tolist()}))
    (folder / "truth.json").write_text("[\n" + ",\n".join(samples) + "\n]\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the example detector on drawn shapes.")
    parser.add_argument("--steps", type=int, default=11000)
    parser.add_argument("--folder", type=Path, default=EXAMPLES, help="where to write the model and the pictures")
    arguments = parser.parse_args()

    # One thread keeps the order of sums, so a seed gives the same weights again on the same machine.
    torch.set_num_threads(1)
    write_samples(arguments.folder / "pictures")
    model = arguments.folder / "detector.onnx"
    model.write_bytes(to_onnx(train(arguments.steps)).SerializeToString())
    report(model)


if __name__ == "__main__":
    main()
