"""Fields that a file carries along, and that an edit or another field can make void."""

import numpy as np
import pytest

import opscope
from tests.formats.tflite.litert import changed, unpacked, upstream

PLAN = b"OfflineMemoryAllocation"


def chain():
    net = opscope.Net(opset={"tflite": 1})
    y = net.input("x", (4,), "float32")
    for name in "ab":
        y = net.add("ABS", y, domain="tflite", name=name, outputs=[name])
    net.output(net.add("ADD", y, y, domain="tflite", name="sum"), "y")
    return net


def planned():
    """Its four tensors take turns at two places."""

    def add_plan(model):
        model.buffers.append(upstream.BufferT(np.int32([1, 0, 4, 0, 16, 0, 16]).view(np.uint8)))
        model.metadata = [*(model.metadata or ()), upstream.MetadataT(PLAN, len(model.buffers) - 1)]

    return opscope.load(changed(chain(), add_plan))


def has_plan(net):
    return PLAN in [entry.name for entry in unpacked(opscope.serialize(net, "tflite")).metadata or ()]


def test_memory_plan_stays_while_it_holds():
    assert has_plan(planned())


@pytest.mark.parametrize(
    "edit",
    [lambda net: net.insert("a", "NEG", domain="tflite"), lambda net: net.output("a")],
    ids=["another tensor", "a longer life"],
)
def test_memory_plan_goes_when_an_edit_voids_it(edit):
    edit(net := planned())
    assert not has_plan(net)


def test_details_take_the_place_of_a_scale_until_one_is_set():
    def add_details(model):
        stored = model.subgraphs[0].tensors[0].quantization = upstream.QuantizationParametersT()
        stored.scale, stored.zeroPoint = [0.5], [0]
        stored.detailsType, stored.details = 1, upstream.CustomQuantizationT([1])

    def as_saved():
        stored = unpacked(opscope.serialize(net, "tflite")).subgraphs[0].tensors[0].quantization
        return stored.scale.tolist(), stored.detailsType

    net = opscope.load(changed(chain(), add_details))
    assert net.inputs["x"].quantization is None
    assert as_saved() == ([0.5], 1)
    net.set_tensor("x", quantization=opscope.Quantization(0.25))
    assert as_saved() == ([0.25], 0)
