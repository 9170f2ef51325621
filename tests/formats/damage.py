"""Small files of every format, and seeded damage to them."""

import contextlib
import struct
from collections import defaultdict
from pathlib import Path

import opscope
from tests.formats.armnn import layer_cases
from tests.formats.nets import small_net
from tests.formats.paddle import onnx_cases, op_cases
from tests.one_op import optimised

BYTES = [0, 1, 2, 3, 4, 8, 16, 64, 127, 128, 254, 255]
WORDS = [0, 4, 8, 2**16, 2**31 - 4, 2**31, 2**32 - 4, 2**32 - 1]


def damaged(data, rng):
    data, at = bytearray(data), int(rng.integers(len(data) - 4))
    match rng.integers(8):
        case 0:
            del data[at:]
        case 1:
            struct.pack_into("<I", data, at - at % 4, rng.choice(WORDS))
        case 2:
            for place in rng.integers(len(data), size=3):
                data[place] = rng.integers(256)
        case 3 | 4:
            data[at] ^= 1 << int(rng.integers(8))
        case _:
            data[at] = rng.choice(BYTES)
    return bytes(data)


def small_files(folder):
    """For each format: files, each with the format that it came from, whose fields an .opsn file carries along."""
    files, formats = defaultdict(list), ("onnx", "tflite", "mnn", "armnn", "nb")
    plain = [small_net(), *(case.built()[0] for case in onnx_cases.ONNX_CASES.values())]
    nets = [(net, format) for net in plain for format in formats]
    nets += [(case.built()[0], "nb") for case in op_cases.CASES.values()]
    nets += [(build(), "armnn") for build in layer_cases.CASES.values()]
    nets += [(opscope.load(Path(__file__).with_name("samples") / f"released.{format}"), format) for format in formats]
    for net, format in nets:
        with contextlib.suppress(opscope.OpscopeError):
            files[format].append((data := opscope.serialize(net, format), format))
            files["opsn"].append((opscope.serialize(opscope.load(data)), format))
    files["ort"] = [(optimised(data, folder / "net.ort").read_bytes(), "onnx") for data, _ in files["onnx"][::2]]
    return dict(sorted(files.items()))
