"""A saved net gives in the real runtime what it gave here, or else the save refuses and names the node.

LiteRT and MNN always run. docs/formats/paddle.md and armnn.md say how to run the other two.
"""

from collections import Counter
from importlib.util import find_spec

import numpy as np
import pytest

import opscope
from tests.corpus import missing
from tests.formats.armnn.real import runner
from tests.formats.differential.random_nets import random_case
from tests.formats.differential.runtimes import AGREES, REFUSED, TOO_NEW, described, verdicts
from tests.formats.paddle.real_runtime import PYTHON

SEEDS = range(300)


@pytest.fixture(params=["tflite", "mnn", "nb", "armnn"])
def format(request):
    if (request.param == "nb" and not PYTHON) or (request.param == "armnn" and runner() is None):
        pytest.skip("that runtime is not installed")
    if request.param == "mnn" and find_spec("MNN") is None:
        missing("MNN is not installed")
    return request.param


def test_random_nets_agree_or_are_refused(format):
    cases = {seed: random_case(seed) for seed in SEEDS}
    found = verdicts(format, cases)
    faults = {seed: verdict for seed, verdict in found.items() if verdict not in (AGREES, REFUSED, TOO_NEW)}
    assert not {seed: (verdict, described(cases[seed][0])) for seed, verdict in faults.items()}
    assert Counter(found.values())[AGREES] > len(SEEDS) / (5 if format == "armnn" else 2)


def ramp(*shape, dtype="float32"):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def one_node(op, fed, *constants, is_open=False, **attrs):
    net, feeds = opscope.Net(), {f"x{at}": array for at, array in enumerate(fed)}
    for name, array in feeds.items():
        net.input(name, (None, *array.shape[1:]) if is_open else array.shape, array.dtype)
    inputs = list(feeds)
    if op == "Where":
        inputs[0] = net.add("Cast", inputs[0], to="bool")
    y = net.add(op, *inputs, *constants, name="node", **attrs)
    net.output(net.add("Cast", y, to="float32") if net.tensors[y].dtype == bool else y, "y")
    return net, feeds


def capped_dot_product():
    net = opscope.Net()
    x = net.input("x", (3,), "float32")
    net.output(net.add("Min", net.add("MatMul", x, x), np.float32(9)), "y")
    return net, {"x": ramp(3)}


FLOOR = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
COUNTING = {"kernel_shape": (3, 3), "pads": (0, 0, 1, 1), "count_include_pad": 1}
ODD = np.resize(np.float32([np.nan, 0, np.inf, -np.nan, -np.inf, 1.5, -0.0]), (3, 13))
PLACES = np.int64([[[1, -1]], [[-3, 0]]])

# Each with the formats that refuse it.
TRAPS = {
    "start before the first row": (one_node("Slice", [ramp(5, 2)], [-9], [2**62]), ""),
    "the same of open rows": (one_node("Slice", [ramp(5, 2)], [-9], [2**62], is_open=True), "armnn"),
    "the same with steps": (one_node("Slice", [ramp(5, 2)], [-9], [2**62], [0], [2]), ""),
    "the same backwards": (one_node("Slice", [ramp(5, 2)], [-9], [-(2**62)], [0], [-2], is_open=True), "mnn nb armnn"),
    "open sizes that broadcast": (one_node("Where", [ramp(64, 3) % 2, ramp(64, 3), ramp(1, 3)], is_open=True), "armnn"),
    "negatives compared across": (one_node("Greater", [ramp(1, 9) - 6, ramp(3, 1) - 4]), "armnn"),
    "compared with a scalar": (one_node("Greater", [ramp(2, 3)], np.float32(2)), "armnn"),
    "compared with a longer row": (one_node("Less", [ramp(3) * 4, ramp(4, 3)]), "armnn"),
    "slope above 1": (one_node("LeakyRelu", [ramp(6) - 3], alpha=1.5), ""),
    "steps through integers": (one_node("Slice", [ramp(5, 2, dtype="int32")], [0], [5], [0], [2]), "armnn"),
    "transposed integers": (one_node("Transpose", [ramp(2, 3, dtype="int32")]), "armnn"),
    "nearest beside a tie": (one_node("Resize", [ramp(1, 1, 26, 2)], None, None, [1, 1, 22, 2], **FLOOR), ""),
    "linear down to one row": (one_node("Resize", [ramp(1, 1, 2, 3)], None, None, [1, 1, 1, 3], mode="linear"), "nb"),
    "uneven padding that counts": (one_node("AveragePool", [ramp(1, 1, 4, 4)], **COUNTING), ""),
    "batches that broadcast": (one_node("MatMul", [ramp(2, 1, 3, 4), ramp(3, 4, 2)]), ""),
    "dot product that is read": (capped_dot_product(), "armnn"),
    "fed index from the end": (one_node("Gather", [ramp(4, 3), np.int32([-1, 2, -4])]), ""),
    "NaN among infinities": (one_node("IsNaN", [ODD]), "nb armnn"),
    "a single NaN": (one_node("IsNaN", [ODD[0, :1]]), "nb armnn"),
    "GatherND of rows": (one_node("GatherND", [ramp(3, 4, 2)], PLACES), "nb armnn"),
    "GatherND in batches": (one_node("GatherND", [ramp(2, 3, 4)], PLACES, batch_dims=1), "nb armnn"),
    "GatherND of integers": (one_node("GatherND", [ramp(3, 4, dtype="int32")], PLACES), "nb armnn"),
    "GatherND at fed places": (one_node("GatherND", [ramp(3, 4, 2), PLACES]), "tflite mnn nb armnn"),
    "GatherElements of a part": (one_node("GatherElements", [ramp(3, 4, 2)], PLACES, axis=-2), "nb armnn"),
    "reflection of four axes": (one_node("Pad", [ramp(3, 3, 3, 3)], [1] * 8, mode="reflect"), "nb"),
    "Pad of rank 5": (one_node("Pad", [ramp(*[2] * 5)], [1] * 10), "armnn"),
    "Flatten of rank 6": (one_node("Flatten", [ramp(*[2] * 6)]), "armnn"),
    "Pad of rank 6": (one_node("Pad", [ramp(*[2] * 6)], [1] * 12), "tflite armnn"),
    "MatMul of rank 6": (one_node("MatMul", [ramp(*[2] * 6)] * 2), "tflite armnn"),
}


def test_known_traps(format):
    found = verdicts(format, {name: case for name, (case, _) in TRAPS.items()})
    found = {name: verdict for name, verdict in found.items() if verdict != TOO_NEW}
    assert found == {name: REFUSED if format in TRAPS[name][1].split() else AGREES for name in found}
