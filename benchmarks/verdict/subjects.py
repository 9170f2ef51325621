"""The models of the trial, and real inputs for them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.models import CACHE

SHARED = Path(__file__).resolve().parents[3] / "shared"
FOLDER = CACHE / "verdict"


@dataclass(frozen=True)
class Subject:
    """`feeds` gives the input for a seed. A subject without a `source` is one of `torch_nets`."""

    name: str
    source: str
    feeds: Callable[[int], dict]

    def path(self):
        if self.source:
            return SHARED / self.source
        path = FOLDER / f"{self.name}.onnx"
        if not path.exists():
            from benchmarks.verdict.torch_nets import export

            FOLDER.mkdir(parents=True, exist_ok=True)
            export(self.name, self.feeds(0), path)
        return path


@cache
def _photos():
    return [Image.open(path).convert("RGB") for path in sorted((SHARED / "corpus/photos").glob("*.jpg"))]


def crop(seed, height, width):
    """A part of one of the photos: float32 [height, width, 3], from 0 to 255."""
    random, photo = np.random.default_rng(seed), _photos()[seed % 4]
    size = np.array(photo.size) * random.uniform(0.5, 1)
    corner = (photo.size - size) * random.uniform(0, 1, 2)
    return np.asarray(photo.resize((width, height), box=(*corner, *(corner + size))), np.float32)


def _picture(name, height, width, scale, offset, seed, *, is_nchw=True, channels=3):
    pixels = crop(seed, height, width)[None, ..., :channels] * np.float32(scale) + np.float32(offset)
    return {name: np.ascontiguousarray(pixels.transpose(0, 3, 1, 2) if is_nchw else pixels)}


def _speech(seed, count):
    with np.load(SHARED / "corpus/onnx/swift_f0/case.npz") as case:
        audio = case["in:audio"][0]
    start = np.random.default_rng(seed).integers(len(audio) - count)
    return audio[start : start + count]


def _spectra(seed, frames, size):
    return np.abs(np.fft.rfft(_speech(seed, frames * size).reshape(1, frames, size))).astype(np.float32)


def _text(seed, count):
    """Bytes of English prose, from a file that does not change."""
    text = (SHARED / "corpus/photos/about.json").read_bytes()
    start = np.random.default_rng(seed).integers(len(text) - count)
    return np.frombuffer(text[start : start + count], np.uint8).astype(np.int64)[None] % 128


def _vad(seed):
    state = np.zeros((1, 1, 128), np.float32)
    return {"input": _speech(seed, 16 * 576).reshape(16, 576), "h": state, "c": state}


def _vad_if(seed):
    with np.load(SHARED / "corpus/onnx/silero_vad_if/case.npz") as case:
        return {"input": _speech(seed, 2 * 576).reshape(2, 576), "state": case["in:state"], "sr": case["in:sr"]}


def _denoiser(seed):
    with np.load(SHARED / "wild/dtln_twins/case.npz") as case:
        return {"input_2": _spectra(seed, 1, 512), "input_3": case["in:input_3"]}


def _pitch(seed):
    return {"audio": _speech(seed, 4096)[None], "fmin": np.float32(50), "fmax": np.float32(1000)}


def _onnx(name, feeds):
    return Subject(name, f"corpus/onnx/{name}/model.onnx", feeds)


def _tflite(name, *picture):
    return Subject(name, f"corpus/tflite/{name}/model.tflite", partial(_picture, *picture, is_nchw=False))


SUBJECTS = {
    subject.name: subject
    for subject in (
        _onnx("mnist", partial(_picture, "Input3", 28, 28, 1 / 255, 0, channels=1)),
        _onnx("ultraface_rfb320", partial(_picture, "input", 240, 320, 1 / 128, -127 / 128)),
        _onnx("yunet", partial(_picture, "input", 96, 128, 1, 0)),
        _onnx("squeezenet", partial(_picture, "data_0", 224, 224, 1, -117)),
        _onnx("ppocr_det", partial(_picture, "x", 64, 96, 1 / 127.5, -1)),
        _onnx("silero_vad_lstm", _vad),
        _onnx("silero_vad_if", _vad_if),
        _onnx("swift_f0", _pitch),
        Subject("dtln", "wild/dtln_twins/original.onnx", _denoiser),
        _tflite("resnet8_float", "input_1", 32, 32, 1, 0),
        _tflite("face_detection_fp16", "input", 128, 128, 1 / 127.5, -1),
        _tflite("hand_recrop_float", "input_1", 256, 256, 1 / 255, 0),
        Subject("dtln_tflite", "wild/dtln_twins/model.tflite", _denoiser),
        Subject("encoder", "", lambda seed: {"tokens": _text(seed, 24)}),
        Subject("decoder", "", lambda seed: {"tokens": _text(seed, 16)}),
        Subject("recurrent", "", lambda seed: {"spectra": _spectra(seed, 12, 62)}),
        Subject("mobile", "", partial(_picture, "image", 32, 32, 1 / 127.5, -1)),
        Subject("unet", "", partial(_picture, "image", 32, 32, 1 / 255, 0)),
        Subject("vit", "", partial(_picture, "image", 32, 32, 1 / 127.5, -1)),
        Subject("wavenet", "", lambda seed: {"audio": _speech(seed, 512)[None, None]}),
    )
}
