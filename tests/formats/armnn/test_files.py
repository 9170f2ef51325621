from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import opscope
from opscope_engine import flat, memory
from opscope_engine.flat.schema import U32, Field, TableType
from opscope_engine.formats.armnn.header import schema
from opscope_engine.formats.byte_map.byte_map import byte_map
from opscope_engine.formats.byte_map.owners import Owner
from opscope_engine.runtime import seeded_feeds
from tests.formats.armnn.layer_cases import CASES, feeds_for
from tests.formats.armnn.models import again, contents, layer_named, rebuilt, run, small_net
from tests.formats.test_mutations import explored, mutations


def test_edited_net_survives_with_what_arm_nn_has_no_field_for():
    net = small_net()
    net.metadata["by"] = "me"
    net.rename_tensor("pool", "pooled")
    net.rename("conv", "stem")
    net.set_tensor("x0", quantization=opscope.Quantization(0.1, 3))
    net.output(net.add("DepthwiseConvolution2d", "real", "w1", name="twin"), "twin_out")
    for name in ("w1", "x0"):
        net.output(name)
    net.constant("spare", np.arange(3))
    assert opscope.diff(net, again(net)) == []
    assert opscope.serialize(again(net, "opsn"), "armnn") == opscope.serialize(net, "armnn")


def test_weights_move_to_slots_once_one_of_them_is_fed():
    part = small_net().cut(inputs=["w1"])
    root = contents(opscope.serialize(part, "armnn"))
    assert root["featureVersions"]["constantTensorsAsInputs"] == 1
    assert len(layer_named(root, "conv")["layer"]["base"]["inputSlots"]) == 2
    assert opscope.diff(part, again(part)) == []


def test_weights_within_a_layer_stay_there_in_a_file_that_mixes_both_ways():
    net = opscope.load(rebuilt(small_net(), lambda root: root["featureVersions"].update(constantTensorsAsInputs=1)))
    assert opscope.diff(small_net(), net) == []
    assert "weights" in layer_named(contents(opscope.serialize(net, "armnn")), "conv")["layer"]


def test_old_depthwise_weights_lie_multiplier_first():
    net = CASES["DepthwiseConvolution2d-NCHW"]()
    stored = layer_named(contents(opscope.serialize(net, "armnn")), "layer")["layer"]["weights"]
    assert stored["info"]["dimensions"] == [2, 4, 3, 2]
    weights = np.int32(stored["data"]["data"]).view(np.float32).reshape(2, 4, 3, 2)
    np.testing.assert_array_equal(weights[1, 2], net.constants["w0"][0, :, :, 2 * 2 + 1])


def test_file_without_feature_versions_lists_layer_indices():
    def oldest(root):
        root.update(featureVersions=None, opscopeNotes=None, inputIds=[0], outputIds=[2])
        root["layers"][2]["layer"]["base"]["layerBindingId"] = 9

    net = opscope.load(rebuilt(CASES["Floor"](), oldest))
    assert run(net, {0: np.full((2, 5), 1.5, np.float32)})[9].max() == 1
    assert contents(opscope.serialize(net, "armnn"))["outputIds"] == [2]


def test_two_outputs_of_one_tensor_keep_their_names_and_ids():
    def twice(root):
        slots = root["layers"][-1]["layer"]["base"]["base"]["inputSlots"]
        base = {"index": 99, "layerName": "copy", "layerType": "Output", "inputSlots": slots}
        root["layers"].append({"layer_type": "Output", "layer": {"base": {"base": base, "layerBindingId": 8}}})
        root["outputIds"].insert(0, 8)

    net = opscope.load(rebuilt(small_net(), twice))
    outputs = run(net, feeds_for(net))
    assert list(outputs) == ["copy", "y"]
    np.testing.assert_array_equal(outputs[8], outputs[7])
    assert opscope.diff(net, again(net)) == []


def _recurrent(entry):
    weights = {"info": {"dimensions": [1], "dataType": "Float32"}, "data_type": "IntData", "data": {"data": [5]}}
    entry["layer_type"] = "Lstm"
    entry["layer"] |= {"descriptor": {"activationFunc": 4}, "inputParams": {"cellBias": weights}}


def _overridden(entry):
    entry["layer"]["base"]["inputSlots"][0] |= {"isOverridden": True, "overriddenTensorInfo": {"dimensions": [16]}}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (_recurrent, "Lstm"),
        (_overridden, "isOverridden"),
        (lambda entry: entry.update(layer_type=200, layer={"base": entry["layer"]["base"]}), "UnknownLayer200"),
        (lambda entry: entry["layer"]["descriptor"].update(activationFunction=99), "activationFunction"),
    ],
)
def test_unknown_layer_leaves_the_net_open_and_is_saved_unchanged(change, cause):
    data = rebuilt(
        small_net(), lambda root: change(layer_named(root, "relu")) or root["opscopeNotes"].update(layers=[])
    )
    net, reached = opscope.load(data), []
    assert list(net.problems) == ["relu"]
    with pytest.raises(opscope.OpscopeError, match=cause):
        run(net, feeds_for(net), after=lambda _, info: reached.append(info.name))
    assert reached == ["conv", "real", "depthwise", "add"]
    old, new = (layer_named(contents(file), "relu") for file in (data, opscope.serialize(again(net, "opsn"), "armnn")))
    for tensor in new["layer"].get("inputParams", {}).values():
        new["layer"]["inputParams"]["cellBias"]["info"] = {
            key: tensor["info"][key] for key in ("dimensions", "dataType")
        }
    assert new == old


def test_field_of_a_newer_release_marks_its_node_and_stops_a_save():
    root = contents(opscope.serialize(small_net(), "armnn"))
    layer_named(root, "relu")["layer"]["descriptor"]["c"] = 1
    entry = schema().root.fields["layers"].type.element
    union = entry.fields["layer"].type
    layer = union.members[1]
    descriptor = TableType("newer", layer.fields["descriptor"].type.fields | {"c": Field("c", U32, 10)})

    def with_type(table, name, kind):
        return TableType(table.name, table.fields | {name: replace(table.fields[name], type=kind)})

    union = replace(union, members={**union.members, 1: with_type(layer, "descriptor", descriptor)})
    layers = replace(schema().root.fields["layers"].type, element=with_type(entry, "layer", union))
    net = opscope.load(bytes(flat.build(flat.Schema(with_type(schema().root, "layers", layers)), root)))
    assert "unknownDescriptorFields" in net.problems["relu"]
    with pytest.raises(opscope.OpscopeError, match=r"node 'relu' .*no field"):
        opscope.serialize(net, "armnn")


def _base(root, name):
    return layer_named(root, name)["layer"]["base"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda root: _base(root, "add").update(index=0), "two layers have the index 0"),
        (lambda root: _base(root, "add")["inputSlots"][1]["connection"].update(outputSlotIndex=3), "has an output 3"),
        (lambda root: root.update(outputIds=[1]), r"must list the Output layers \[7\]"),
        (
            lambda root: layer_named(root, "conv")["layer"]["weights"]["info"].update(dimensions=[2**31] * 4),
            "do not fill",
        ),
    ],
)
def test_well_formed_file_that_makes_no_sense_is_refused(change, cause):
    data = rebuilt(small_net(), change)
    with pytest.raises(opscope.OpscopeError, match=cause) as raised:
        opscope.load(data)
    assert str(opscope.annotate(data).damage[0]) in str(raised.value)


def test_bytes_are_linked_to_their_nodes_and_tensors():
    net = small_net()
    found = byte_map(opscope.serialize(net, "armnn"))
    for name in ("w0", "w2"):
        [weights] = [region for region in found.regions_of(Owner("tensor", name)) if region.kind == "weights"]
        np.testing.assert_array_equal(weights.value, net.constants[name])
    assert {owner.name for owner in found.sizes.by_node} == {node.name for node in net.nodes}


def test_damaged_file_is_refused_or_runs(monkeypatch):
    monkeypatch.setenv(memory.LIMIT_VARIABLE, "4")
    fates = Counter()
    for turn, data in enumerate(mutations(opscope.serialize(small_net(), "armnn"), 600)):
        fate = "refused"
        try:
            net, fate = opscope.load(data), "loaded"
            run(net, seeded_feeds(net)[0])
            fate = "ran"
        except opscope.OpscopeError:
            pass
        fates[fate] += 1
        if turn % 5 == 0 and fate == "ran":
            assert opscope.diff(net, again(net)) == []
        if turn % 20 == 0:
            assert bool(explored(data, "armnn")) == (fate == "refused")
    assert min(fates["refused"], fates["ran"]) > 60
