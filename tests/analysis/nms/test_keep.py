import json

import numpy as np
import onnx
import pytest

import opscope
from opscope import OpscopeError
from tests.analysis.nms.plain import SCENES, scene
from tests.corpus import shared_path

NESTED = np.float32([[[0, 0, 2, 2], [0.5, 0.5, 1.5, 1.5]]])

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(params=["cpu", "reference"])
def backend(request):
    return request.param


def keep_net(shape, iou_threshold=0.2, max_output=16):
    net = opscope.Net()
    boxes = net.input("boxes", shape, "float32")
    indices, sizes = net.add("NMSKeep", boxes, name="keep", iou_threshold=iou_threshold, max_output=max_output)
    net.output(indices, "indices")
    net.output(sizes, "sizes")
    return net


@pytest.mark.parametrize(("threshold", "kept"), [(0.2, [0]), (0.5, [0, 1])])
def test_contract_keeps_the_inner_box_only_at_the_higher_threshold(backend, threshold, kept):
    session = opscope.Session(keep_net((1, 2, 4), threshold), backend=backend)
    outputs = session.run({"boxes": NESTED})
    assert outputs["sizes"].tolist() == [len(kept)]
    assert outputs["indices"].tolist() == [kept + kept[-1:] * (16 - len(kept))]
    assert outputs["indices"].dtype == outputs["sizes"].dtype == np.int32
    assert not session.fallbacks


def test_contract_gives_size_zero_for_no_boxes(backend):
    outputs = opscope.Session(keep_net((1, 0, 4)), backend=backend).run({"boxes": NESTED[:, :0]})
    assert (outputs["sizes"].tolist(), outputs["indices"].shape) == ([0], (1, 16))


def test_contract_refuses_five_coordinates_when_the_node_is_added():
    with pytest.raises(OpscopeError, match=r"node 'keep' \(NMSKeep\).*\[1, 9, 5\]"):
        keep_net((1, 9, 5))


def test_node_is_saved_in_our_own_domain_and_runs_when_loaded():
    data = opscope.serialize(keep_net(("batch", None, 4)), format="onnx")
    model = onnx.load_from_string(data)
    onnx.checker.check_model(model)
    assert model.graph.node[0].domain == "ai.opscope"
    assert ("ai.opscope", 1) in [(entry.domain, entry.version) for entry in model.opset_import]
    loaded = opscope.load(data)
    assert loaded.outputs["indices"].shape == ("batch", 16)
    assert opscope.Session(loaded).run({"boxes": NESTED})["sizes"].tolist() == [1]


def test_every_operator_case_matches_megengine(backend):
    cases = json.loads(shared_path("corpus/nms/about.json").read_text())["cases"]
    assert len(cases) == 32
    with np.load(shared_path("corpus/nms/megengine.npz")) as stored:
        for name in (case["name"] for case in cases):
            given = (stored[f"{name}:{part}"] for part in ("boxes", "iou_thresh", "max_output"))
            for got, part in zip(opscope.nms_keep(*given, backend=backend), ("indices", "sizes"), strict=True):
                np.testing.assert_array_equal(got, stored[f"{name}:{part}"], err_msg=name, strict=True)


@pytest.mark.parametrize("name", ["scored_distinct", "scored_all_tied", "scored_many_ties"])
def test_scored_case_matches_under_megengines_rules(name):
    with np.load(shared_path("corpus/nms/megengine.npz")) as stored:
        given = (stored[f"{name}:{part}"] for part in ("boxes", "scores", "iou_thresh"))
        assert opscope.nms(*given, rules="megengine").tolist() == stored[f"{name}:keep"].tolist()


@pytest.mark.parametrize("name", SCENES)
@pytest.mark.parametrize("max_output", [5, 250, 2000])
def test_backends_agree_on_a_batch(name, max_output):
    boxes = np.stack([scene(name, 1200, seed)[0] for seed in range(2)])
    ours, plain = (opscope.nms_keep(boxes, 0.4, max_output, backend) for backend in ("cpu", "reference"))
    np.testing.assert_equal(ours, plain)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((NESTED[0], 0.5, 4), r"\[batch, boxes, 4\]"),
        ((np.zeros((1, 9, 5)), 0.5, 4), r"\[1, 9, 5\]"),
        ((NESTED, 1.5, 4), "from 0 to 1"),
        ((NESTED, float("nan"), 4), "from 0 to 1"),
        ((NESTED, "half", 4), "iou_threshold"),
        ((NESTED, 0.5, 0), "max_output"),
        ((NESTED, 0.5, 2.5), "max_output"),
        ((NESTED, 0.5, 2**45), "would take 140,737 GB"),
        ((NESTED, 0.5, 4, "abacus"), "no backend 'abacus'"),
        ((None, 0.5, 4), "boxes must be an array"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(arguments, cause):
    with pytest.raises(OpscopeError, match=cause):
        opscope.nms_keep(*arguments)
