"""The example detector, twice: as PyTorch modules to train, and as the ONNX graph that ships.

The graph is written node by node, not exported, so that its names and its decoding are there to be read.
"""

from collections import OrderedDict

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from scripts.shapes import CLASSES, SIZE

STRIDE = 8
CELLS = (SIZE // STRIDE) ** 2
PIXELS_PER_OFFSET = 16.0
MAX_DETECTIONS = 20
IOU_THRESHOLD = 0.4
SCORE_THRESHOLD = 0.4


def cell_centres() -> np.ndarray:
    """`[cell, (x, y, x, y)]` in pixels, row by row."""
    along = np.arange(STRIDE / 2, SIZE, STRIDE, dtype=np.float32)
    x, y = np.meshgrid(along, along)
    return np.stack([x, y, x, y], axis=-1).reshape(CELLS, 4)


def _layers(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def _conv_bn_relu(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return _layers(conv=conv, bn=nn.BatchNorm2d(outputs), relu=nn.ReLU())


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = _layers(
            depthwise=nn.Conv2d(channels, channels, 5, padding=2, groups=channels, bias=False),
            depthwise_bn=nn.BatchNorm2d(channels),
            depthwise_relu=nn.ReLU(),
            pointwise=nn.Conv2d(channels, channels, 1, bias=False),
            pointwise_bn=nn.BatchNorm2d(channels),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x + self.branch(x))


class Detector(nn.Module):
    """Each cell of a 16 × 16 grid gives a score for each class, and the corners of a box relative to its centre."""

    def __init__(self) -> None:
        super().__init__()
        self.features = _layers(
            stem=_conv_bn_relu(3, 8, 3, 2),
            backbone=_layers(
                down1=_conv_bn_relu(8, 24, 3, 2),
                down2=_conv_bn_relu(24, 48, 3, 2),
                block1=Residual(48),
                block2=Residual(48),
                block3=Residual(48),
            ),
            head=_conv_bn_relu(48, 64, 1, 1),
        )
        self.logits = nn.Conv2d(64, len(CLASSES), 1)
        self.offsets = nn.Conv2d(64, 4, 1)
        # Start from "nearly every cell is background" and a box of middling size.
        self.logits.bias.data.fill_(-3.5)
        self.offsets.bias.data.copy_(torch.tensor([-1.0, -1.0, 1.0, 1.0]))

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Logits `[picture, cell, class]` and boxes `[picture, cell, 4]`."""
        features = self.features(images)
        logits = self.logits(features).flatten(2).transpose(1, 2)
        offsets = self.offsets(features).flatten(2).transpose(1, 2)
        return logits, offsets * PIXELS_PER_OFFSET + torch.from_numpy(cell_centres())


class _Graph:
    """ONNX nodes and weights so far. A tensor is named after its node, and a weight after its node and role."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def add(self, op: str, name: str, *inputs: str, weights=None, output: str = "", **attrs) -> str:
        names = list(inputs)
        for role, value in (weights or {}).items():
            array = value.detach().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)
            self.weights.append(numpy_helper.from_array(array, f"{name}/{role}"))
            names.append(f"{name}/{role}")
        self.nodes.append(helper.make_node(op, names, [output or name], name, **attrs))
        return output or name


def to_onnx(detector: Detector) -> onnx.ModelProto:
    graph = _Graph()
    features = "image"
    for name, module in detector.features.named_children():
        features = _write(graph, module, name, features)
    logits = _write(graph, detector.logits, "head/logits", features)
    offsets = _write(graph, detector.offsets, "head/offsets", features)
    _write_selection(graph, _write_boxes(graph, offsets), *_write_scores(graph, logits))

    inputs = [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, SIZE, SIZE])]
    outputs = [
        helper.make_tensor_value_info("boxes", TensorProto.FLOAT, ["detections", 4]),
        helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["detections"]),
        helper.make_tensor_value_info("classes", TensorProto.INT64, ["detections"]),
    ]
    body = helper.make_graph(graph.nodes, "shape_detector", inputs, outputs, graph.weights)
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", 17)], ir_version=8, producer_name="opscope")
    onnx.checker.check_model(model, full_check=True)
    return model


def _write(graph: _Graph, module: nn.Module, name: str, x: str) -> str:
    match module:
        case nn.Sequential():
            for child_name, child in module.named_children():
                x = _write(graph, child, f"{name}/{child_name}", x)
            return x
        case Residual():
            total = graph.add("Add", f"{name}/add", x, _write(graph, module.branch, name, x))
            return graph.add("Relu", f"{name}/relu", total)
        case nn.Conv2d():
            geometry = {"kernel_shape": module.kernel_size, "strides": module.stride, "pads": module.padding * 2}
            return graph.add("Conv", name, x, weights=dict(module.named_parameters()), group=module.groups, **geometry)
        case nn.BatchNorm2d():
            weights = {
                "scale": module.weight,
                "bias": module.bias,
                "mean": module.running_mean,
                "variance": module.running_var,
            }
            return graph.add("BatchNormalization", name, x, weights=weights, epsilon=module.eps)
        case nn.ReLU():
            return graph.add("Relu", name, x)
    raise TypeError(f"no ONNX form for {module}")


def _write_boxes(graph: _Graph, offsets: str) -> str:
    """Every cell's candidate box: `[1, cell, 4]`."""
    x = graph.add("Reshape", "decode/flatten_offsets", offsets, weights={"shape": [1, 4, CELLS]})
    x = graph.add("Transpose", "decode/offsets_by_cell", x, perm=[0, 2, 1])
    x = graph.add("Mul", "decode/to_pixels", x, weights={"scale": np.float32(PIXELS_PER_OFFSET)})
    x = graph.add("Add", "decode/add_centres", x, weights={"centres": cell_centres()})
    return graph.add("Clip", "decode/boxes", x, weights={"min": np.float32(0), "max": np.float32(SIZE)})


def _write_scores(graph: _Graph, logits: str) -> tuple[str, str]:
    """Every cell's best score and its class, each `[1, 1, cell]`."""
    x = graph.add("Sigmoid", "decode/sigmoid", logits)
    x = graph.add("Reshape", "decode/flatten_scores", x, weights={"shape": [1, len(CLASSES), CELLS]})
    return graph.add("ReduceMax", "decode/scores", x, axes=[1]), graph.add("ArgMax", "decode/classes", x, axis=1)


def _write_selection(graph: _Graph, boxes: str, scores: str, classes: str) -> None:
    limits = {
        "max_output": [MAX_DETECTIONS],
        "iou_threshold": np.float32([IOU_THRESHOLD]),
        "score_threshold": np.float32([SCORE_THRESHOLD]),
    }
    # NMS gives rows of (batch, class, cell), which index the scores and classes as they stand.
    kept = graph.add("NonMaxSuppression", "select/nms", boxes, scores, weights=limits)
    box_rows = graph.add("Gather", "select/box_rows", kept, weights={"columns": [0, 2]}, axis=1)
    graph.add("GatherND", "select/boxes", boxes, box_rows, output="boxes")
    graph.add("GatherND", "select/scores", scores, kept, output="scores")
    graph.add("GatherND", "select/classes", classes, kept, output="classes")
