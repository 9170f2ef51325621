"""Real files, against the outputs of the real runtime."""

import numpy as np
import pytest

import opscope
from opscope_engine.errors import FeedError, FormatError
from opscope_engine.formats.byte_map.byte_map import Owner, byte_map
from opscope_engine.formats.table import format_of
from tests.corpus import assert_passes_check, shared_path
from tests.formats.paddle.models import MODELS, case
from tests.formats.tiling import assert_tiles


@pytest.mark.parametrize("name", MODELS)
def test_model_passes_its_check_and_steps_to_the_same_bits(name):
    path, feeds, right = case(name)
    net = opscope.load(path)
    assert net.problems == {}
    for backend in ("reference", "cpu"):
        session = opscope.Session(net, backend=backend)
        outputs = session.run(feeds)
        assert_passes_check(f"corpus/paddle/{name}", outputs, right)
        assert not session.fallbacks
        if backend == "reference" and name.startswith(("wild", "squeezenet")):
            continue  # It is slow, and the small models step on it.
        stepped = {key: array for step in session.steps(feeds) for key, array in step.outputs.items() if key in right}
        assert {key: stepped[key].tobytes() for key in right} == {key: outputs[key].tobytes() for key in right}


@pytest.mark.parametrize("name", MODELS)
def test_model_survives_its_own_format_and_opsn(name):
    path, feeds, right = case(name)
    net = opscope.load(path)
    by_way_of_opsn = opscope.load(opscope.serialize(net, "opsn"))
    data = opscope.serialize(by_way_of_opsn, "nb")
    again = opscope.load(data)
    assert opscope.diff(net, by_way_of_opsn) == opscope.diff(net, again) == []
    assert data[:2] == path.read_bytes()[:2]
    assert_passes_check(f"corpus/paddle/{name}", opscope.Session(again).run(feeds), right)


def test_meta_version_0_is_refused_with_the_remedy():
    with pytest.raises(FormatError, match=r"meta version 0.*Convert the model again with the `opt`"):
        opscope.load(case("fused_conv_v26_meta0")[0])


def test_only_nb_files_are_taken_for_one():
    files = [path for path in shared_path("corpus").glob("*/*/*") if path.stem in ("model", "params")]
    taken = {path for path in files if format_of(path.read_bytes()).name == "nb"}
    assert taken == {path for path in files if path.suffix == ".nb"} != set()


def test_input_keeps_its_declared_size_but_takes_another():
    path, feeds, _ = case("wild_pyramidbox_nms_arm")
    net = opscope.load(path)
    ((name, info),) = net.inputs.items()
    assert (info.shape[2:], feeds[name].shape[2:]) == ((1024, 1024), (256, 256))
    with pytest.raises(FeedError, match="has the shape"):
        opscope.Session(net).run({name: feeds[name][0]})


def test_packed_weight_stays_integer_and_keeps_its_scales_under_a_new_name():
    path, feeds, right = case("fused_conv_arm_int16")
    net = opscope.load(path)
    net.rename_tensor("conv2d_0.w_0", "stem")
    again = opscope.load(opscope.serialize(net, "nb"))
    info = again.tensors["stem"]
    assert (info.dtype, info.quantization.axis, len(info.quantization.scale)) == (np.int16, 0, 10)
    assert_passes_check("corpus/paddle/fused_conv_arm_int16", opscope.Session(again).run(feeds), right)


def test_cut_of_an_arm_file_gives_the_tensor_that_the_whole_net_has():
    path, feeds, _ = case("tiny_conv_arm")
    net = opscope.load(path)
    start, end = (node.outputs[0] for node in net.nodes if node.op == "pool2d")
    part = net.cut(inputs=[start], outputs=[end])
    again = opscope.load(opscope.serialize(part, "nb"))
    whole = opscope.Session(net).run(feeds, keep=[start, end])
    given = {name: (feeds | whole)[name] for name in again.inputs}
    assert opscope.diff(part, again) == []
    np.testing.assert_array_equal(opscope.Session(again).run(given)[end], whole[end])


@pytest.mark.parametrize("name", ["fused_conv_arm_int16", "fused_conv_v27_meta1", "multiclass_nms3"])
def test_source_rebuilds_a_net_that_saves(name):
    net, scope = opscope.load(case(name)[0].read_bytes()), {}
    exec(opscope.to_python(net), scope)
    assert (
        opscope.diff(net, scope["net"]) == opscope.diff(net, opscope.load(opscope.serialize(scope["net"], "nb"))) == []
    )


@pytest.mark.parametrize("name", ["fused_conv_arm_int16", "tiny_conv_x86_meta1"])
def test_byte_map_covers_the_container_and_links_nodes_and_weights(name):
    path = case(name)[0]
    net, found = opscope.load(path), byte_map(path)
    assert_tiles(found.regions, path.stat().st_size)
    assert not found.regions.damage
    assert "unreached" not in found.sizes.by_kind
    assert [region.path for region in found.regions[:2]] == ["meta_version", "tool_version"]
    assert found.sizes.by_kind["weights"] == sum(array.nbytes for array in net.constants.values())
    assert {owner.name for owner in found.sizes.by_node} == {node.name for node in net.nodes}
    for weight, array in net.constants.items():
        (region,) = (it for it in found.regions_of(Owner("tensor", weight)) if it.kind == "weights")
        assert region.value.tobytes() == array.tobytes()
