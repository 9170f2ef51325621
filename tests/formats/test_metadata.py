"""Our own metadata in other formats' files.

Release 74e100e wrote each `samples/released.FORMAT`, and saved what it read from that as `released.FORMAT.opsn`.
"""

import json
import re
from pathlib import Path

import pytest

import opscope
from opscope_engine.errors import FormatError
from opscope_engine.graph.structure import parts_of

SAMPLES = Path(__file__).with_name("samples")
WITH_JSON = ["onnx", "tflite", "mnn", "nb"]


def sample(format):
    return (SAMPLES / f"released.{format}").read_bytes()


def facts(net):
    parts = parts_of(net)
    nodes = [(node.name, node.op, node.inputs, node.outputs, dict(node.attrs)) for node in parts.nodes]
    constants = {name: (array.dtype, array.tolist()) for name, array in parts.constants.items()}
    plain = "name", "inputs", "outputs", "declared", "opsets", "overridable", "positions", "metadata"
    return {"nodes": nodes, "constants": constants} | {field: getattr(parts, field) for field in plain}


def our_json(data):
    start = re.search(rb'\{"(0|name|nodes|positions|binding_ids)":', data).start()
    return json.JSONDecoder().raw_decode(data[start:].decode("latin-1"))[0]


@pytest.mark.parametrize("format", [*WITH_JSON, "armnn"])
def test_what_the_release_wrote_reads_whole_and_survives_a_save(format):
    net = opscope.load(sample(format))
    assert (net.name, net.nodes[0].name, net.metadata["author"]) == ("sample", "step 0", "é")
    assert (net.inputs["x"].binding_id, net.inputs["x"].quantization) == (7, opscope.Quantization(0.1, 3))
    assert parts_of(net).positions["node", "step 0"] == (0.1, 80.0)
    assert facts(net) == facts(opscope.load(sample(f"{format}.opsn")))
    assert facts(opscope.load(opscope.serialize(net, format))) == facts(net)


@pytest.mark.parametrize("format", WITH_JSON)
def test_a_save_has_the_keys_and_values_that_the_release_wrote(format):
    assert our_json(opscope.serialize(opscope.load(sample(format)), format)) == our_json(sample(format))


@pytest.mark.parametrize("format", WITH_JSON)
@pytest.mark.parametrize(
    ("right", "wrong"), [(b'"positions":', b'"positions";'), (b"[0.1]", b'["x"]'), (b"-10.5", b'"low"')]
)
def test_damaged_metadata_is_named(format, right, wrong):
    with pytest.raises(FormatError, match=r"'opscope(\.net)?'.* is damaged"):
        opscope.load(sample(format).replace(right, wrong))
