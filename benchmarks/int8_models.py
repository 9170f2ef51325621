"""ResNet-18 and DistilBERT SST-2, as ONNX Runtime's `quantize_static` leaves them, and samples for both."""

import itertools
import random

import numpy as np
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from onnxruntime.quantization.shape_inference import quant_pre_process
from PIL import Image

from benchmarks.models import CACHE, resnet18
from tests.corpus import SHARED

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SUBJECTS = ["The film", "Her performance", "The script", "This sequel", "The ending", "His direction", "The music"]
VERDICTS = [
    "is a joy from start to finish", "drags on and says nothing", "left me cold", "is sharp, warm and funny",
    "never quite works", "is better than it has any right to be", "is a mess", "stays with you for days",
    "is neither good nor bad", "wastes a fine cast", "has real heart", "feels cheap and rushed",
]  # fmt: skip
TAILS = [".", ", to be honest.", ", and I would see it again.", ", but the children liked it.", ", sadly.", "!"]


def crops(count, seed):
    """Feeds for ResNet-18: random squares of the corpus's photos."""
    rng = np.random.default_rng(seed)
    photos = [Image.open(path).convert("RGB") for path in sorted((SHARED / "corpus/photos").glob("*.jpg"))]
    found = []
    for photo in itertools.islice(itertools.cycle(photos), count):
        side = int(min(photo.size) * rng.uniform(0.4, 1))
        x, y = (int(rng.integers(size - side + 1)) for size in photo.size)
        pixels = np.asarray(photo.crop((x, y, x + side, y + side)).resize((224, 224))) / 255
        normalised = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        found.append({"input": np.ascontiguousarray(normalised.transpose(2, 0, 1)[None], np.float32)})
    return found


def sentences(start, stop):
    """Feeds for DistilBERT: a slice of one shuffled list of short reviews, so that slices share none."""
    from huggingface_hub import hf_hub_download
    from tokenizers import BertWordPieceTokenizer

    texts = [f"{subject} {verdict}{tail}" for subject, verdict, tail in itertools.product(SUBJECTS, VERDICTS, TAILS)]
    random.Random(0).shuffle(texts)
    tokenizer = BertWordPieceTokenizer(hf_hub_download(SST2, "vocab.txt"))
    ids = [np.array([tokenizer.encode(text).ids], np.int64) for text in texts[start:stop]]
    return [{"input_ids": row, "attention_mask": np.ones_like(row)} for row in ids]


def resnet18_pair():
    """The paths of the int8 model and of its float original, whose batch norms are folded as the quantiser advises."""
    original = _made("resnet18_folded.onnx", lambda to: quant_pre_process(resnet18(), to, skip_symbolic_shape=True))
    return _made("resnet18_qdq.onnx", lambda to: quantize_static(original, to, _Reader(crops(16, 0)))), original


def distilbert_pair():
    """The paths of the int8 model and of its float original."""
    original = _made("distilbert_sst2.onnx", _export_distilbert)
    return _made(
        "distilbert_sst2_qdq.onnx", lambda to: quantize_static(original, to, _Reader(sentences(0, 32)))
    ), original


def _made(name, write):
    path = CACHE / name
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        write(draft := path.with_suffix(".tmp.onnx"))
        draft.replace(path)
    return path


def _export_distilbert(path):
    import torch
    from transformers import AutoModelForSequenceClassification

    model = AutoModelForSequenceClassification.from_pretrained(SST2, attn_implementation="eager").eval()
    example = {name: torch.from_numpy(value) for name, value in sentences(0, 1)[0].items()}
    torch.onnx.export(
        model,
        tuple(example.values()),
        path,
        input_names=list(example),
        output_names=["logits"],
        dynamic_axes={name: {0: "batch", 1: "tokens"} for name in example},
        opset_version=17,
        dynamo=False,
    )


class _Reader(CalibrationDataReader):
    def __init__(self, samples):
        self._samples = iter(samples)

    def get_next(self):
        return next(self._samples, None)
