"""The models that `speed` times, each with its feeds: eight usual ones, and one of each kind that is harder."""

import functools
import io
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from benchmarks import int8_models, models, shipped_models
from benchmarks.run_costs import FEEDS
from tests.corpus import SHARED

PAST = 32
"""How many tokens a decoder has seen."""


class Case(NamedTuple):
    path: Path
    feeds: dict
    tolerance: float = 1e-4
    """As a share of an output's largest value."""


def corpus(name):
    folder = SHARED / "corpus/onnx" / name
    with np.load(folder / "case.npz") as stored:
        feeds = {key.removeprefix("in:"): stored[key] for key in stored if key.startswith("in:")}
    return Case(folder / "model.onnx", feeds)


def _normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _exported(name, make, feeds):
    """`make(nn)` gives a PyTorch module. Its weights are seeded."""

    def export():
        import torch

        torch.manual_seed(0)
        example = tuple(map(torch.from_numpy, feeds.values()))
        torch.onnx.export(make(torch.nn).eval(), example, file := io.BytesIO(), input_names=list(feeds), dynamo=False)
        return file.getvalue()

    return Case(models.cached(f"{name}.onnx", export), feeds)


def recurrent(cell, units, steps, bidirectional=True):
    """A convolution over 40 features, two recurrent layers, and a score for each of 30 classes at each step."""

    def make(nn):
        class Tagger(nn.Module):
            def __init__(self):
                super().__init__()
                self.front = nn.Conv1d(40, units, 3, padding=1)
                self.cells = getattr(nn, cell)(units, units, 2, batch_first=True, bidirectional=bidirectional)
                self.head = nn.Linear(units * (1 + bidirectional), 30)

            def forward(self, x):
                return self.head(self.cells(self.front(x).relu().transpose(1, 2))[0]).softmax(-1)

        return Tagger()

    return _exported(f"{cell.lower()}_{units}_{steps}", make, {"x": _normal(1, 40, steps)})


def factorised():
    """Residual blocks of 3×1 and 1×3 convolutions, with 24 to 96 channels on pictures of 32×32 to 8×8."""

    def make(nn):
        class Block(nn.Sequential):
            def forward(self, x):
                return (x + super().forward(x)).relu()

        def block(width):
            shapes = [((3, 1), (1, 0)), ((1, 3), (0, 1))] * 2
            pairs = [(nn.Conv2d(width, width, size, padding=pads), nn.ReLU()) for size, pads in shapes]
            return Block(*[layer for pair in pairs for layer in pair][:-1])

        stages = [
            (nn.Conv2d(before, width, 3, 2, 1), nn.ReLU(), block(width), block(width))
            for before, width in ((3, 24), (24, 48), (48, 96))
        ]
        return nn.Sequential(*[layer for stage in stages for layer in stage])

    return _exported("factorised", make, {"x": _normal(1, 3, 64, 64)})


def resnet18_float16():
    def make():
        from onnxruntime.transformers.float16 import convert_float_to_float16

        return convert_float_to_float16(onnx.load(models.resnet18()), keep_io_types=True).SerializeToString()

    # ONNX Runtime computes in float32 where it has no kernel for float16, and does not round in between.
    return Case(models.cached("resnet18_float16.onnx", make), FEEDS["resnet18"](), 1e-2)


def resnet18_qoperator():
    pictures = _normal(5, 3, 28, 28).repeat(8, 2).repeat(8, 3)
    return Case(shipped_models.qoperator_resnet18(pictures[1:]), {"input": pictures[:1]})


def _dynamic(name, original, feeds):
    def make():
        from onnxruntime.quantization import quantize_dynamic

        with tempfile.TemporaryDirectory() as folder:
            quantize_dynamic(original(), path := Path(folder, "int8.onnx"))
            return path.read_bytes()

    # A last bit moves a value to the next step, and with it the ranges of all later layers.
    return Case(models.cached(f"{name}_dynamic.onnx", make), feeds, 0.1)


def distilbert_dynamic():
    ids = np.random.default_rng(0).integers(1000, 9000, (1, 64))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return _dynamic("distilbert", lambda: int8_models.distilbert_pair()[1], feeds)


def _cache(layers, heads):
    names = [f"past_key_values.{layer}.{kind}" for layer in range(layers) for kind in ("key", "value")]
    return dict(zip(names, _normal(len(names), 1, heads, PAST, 64) / 4, strict=True))


def distilgpt2_dynamic():
    def make(nn):
        from transformers import AutoModelForCausalLM, DynamicCache

        class Token(nn.Module):
            def __init__(self):
                super().__init__()
                self.model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", attn_implementation="eager")

            def forward(self, ids, *past):
                cache = DynamicCache()
                for layer, pair in enumerate(zip(past[::2], past[1::2], strict=True)):
                    cache.update(*pair, layer)
                logits = self.model(ids, past_key_values=cache).logits
                return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))

        return Token()

    feeds = {"input_ids": np.int64([[464]]), **_cache(6, 12)}
    return _dynamic("distilgpt2", lambda: _exported("distilgpt2", make, feeds).path, feeds)


def decoder_4bit():
    feeds = {"input_ids": np.int64([[504]]), "attention_mask": np.ones((1, PAST + 1), np.int64), **_cache(30, 3)}
    return Case(shipped_models.decoder(), feeds)


_FROM_CORPUS = ("squeezenet", "ultraface_rfb320", "yunet", "fastestdet", "yolox_nano_nms", "ppocr_det")

USUAL = {
    "resnet18": lambda: Case(models.resnet18(), FEEDS["resnet18"]()),
    "minilm": lambda: Case(models.minilm(), FEEDS["minilm"]()),
    **{name: functools.partial(corpus, name) for name in _FROM_CORPUS},
}
KINDS = {
    "bigru_small": functools.partial(recurrent, "GRU", 32, 200),
    "bigru_large": functools.partial(recurrent, "GRU", 128, 40),
    "lstm": functools.partial(recurrent, "LSTM", 128, 100, bidirectional=False),
    "silero_vad_if": functools.partial(corpus, "silero_vad_if"),
    **{
        make.__name__: make
        for make in (
            factorised,
            resnet18_float16,
            resnet18_qoperator,
            distilbert_dynamic,
            distilgpt2_dynamic,
            decoder_4bit,
        )
    },
}
