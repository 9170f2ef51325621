"""The pairs of the trial, and the files that they need, which are made once."""

import zlib
from dataclasses import dataclass

import numpy as np

import opscope
from benchmarks.verdict.faults import FAULTS
from benchmarks.verdict.subjects import FOLDER, SHARED, SUBJECTS
from benchmarks.verdict.tools import TOOLS

_CALIBRATION = range(100, 116)
"""The seeds of the inputs that quantisers see. None of them is compared."""

# For each subject: its tools, and how many faults go through each. Small models get more.
DEVELOPMENT = {
    "mnist": ("mnn basic slim fp16 qdq dynamic", 3),
    "yunet": ("mnn slim fp16 qdq_channels mnn_int8", 1),
    "ultraface_rfb320": ("mnn basic qlinear", 1),
    "silero_vad_lstm": ("slim basic", 3),
    "silero_vad_if": ("slim basic", 0),
    "dtln": ("slim basic dynamic", 3),
    "resnet8_float": ("mnn mnn_int8", 5),
    "face_detection_fp16": ("mnn", 3),
    "encoder": ("mnn slim fp16 dynamic qdq int4", 4),
    "decoder": ("mnn basic fp16 dynamic", 4),
    "recurrent": ("slim fp16 dynamic", 3),
    "mobile": ("mnn mnn_fp16 qdq qlinear", 4),
}
HELD_OUT = {
    "unet": ("mnn slim fp16 qdq dynamic qlinear", 5),
    "vit": ("mnn basic fp16 qdq dynamic int4", 4),
    "wavenet": ("mnn slim fp16 qdq_channels dynamic", 5),
    "dtln_tflite": ("mnn", 4),
    "swift_f0": ("slim basic", 2),
    "hand_recrop_float": ("mnn", 2),
    "squeezenet": ("basic", 1),
    "ppocr_det": ("slim", 0),
}
TWINS = {
    "development": [
        ("dtln", "wild/dtln_twins/model.tflite"),
        ("resnet8_float", "corpus/tflite/resnet8_int8/model.tflite"),
        ("ultraface_rfb320", "corpus/mnn/ultraface_rfb320/model.mnn"),
    ],
    "held out": [
        ("mnist", "corpus/mnn/mnist/model.mnn"),
        ("resnet8_float", "corpus/armnn/resnet8_float_v2008/model.armnn"),
        ("squeezenet", "corpus/onnx/squeezenet_int8_qdq/model.onnx"),
    ],
}
PARTS = {"development": DEVELOPMENT, "held out": HELD_OUT}


@dataclass(frozen=True)
class Case:
    """`tool` is one of `TOOLS`, or the path of a published twin. Faults count from 1; 0 is the sound pair."""

    subject: str
    tool: str
    fault: int = 0

    def __str__(self):
        return f"{self.subject}-{self.tool}-{self.fault}"

    @property
    def seed(self):
        return zlib.crc32(str(self).encode())

    def planted(self):
        """The original with the fault, the fault's kind, and its node."""
        net, random = opscope.load(SUBJECTS[self.subject].path()), np.random.default_rng(self.seed)
        for kind in random.permutation(list(FAULTS)):
            for position in random.permutation(len(net.nodes)):
                if FAULTS[kind](faulty := net.copy(), node := net.nodes[position]):
                    return faulty, str(kind), node.name
        raise ValueError(f"no fault applies to {self.subject}")

    def converted(self, folder=FOLDER):
        if self.tool not in TOOLS:
            return SHARED / self.tool
        subject = SUBJECTS[self.subject]
        target = folder / f"{self}.{'mnn' if self.tool.startswith('mnn') else 'onnx'}"
        if not target.exists():
            folder.mkdir(parents=True, exist_ok=True)
            source, draft = subject.path(), target.with_stem(f"{self}-draft")
            if self.fault:
                opscope.save(self.planted()[0], source := folder / f"{self}-source{source.suffix}")
            samples = ({name: np.asarray(x) for name, x in subject.feeds(seed).items()} for seed in _CALIBRATION)
            TOOLS[self.tool](source=source, target=draft, samples=samples)
            draft.replace(target)
        return target


def cases(part):
    made = [
        Case(subject, tool, fault)
        for subject, (tools, faults) in PARTS[part].items()
        for tool in tools.split()
        for fault in range(faults + 1)
    ]
    return made + [Case(*twin) for twin in TWINS[part]]
