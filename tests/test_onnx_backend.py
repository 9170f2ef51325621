"""ONNX's own node tests, through `opscope.onnx_backend`."""

import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

from opscope import onnx_backend

EXCLUDED = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "its stored values divide by taps past the end of the padding too; ONNX Runtime does not, and we follow it"
    ),
}

NARROW_TYPES = ("FLOAT8", "FLOAT6", "FLOAT4", "INT4", "UINT4", "INT2", "UINT2", "STRING")
NOT_INFERENCE = re.compile("Loss|Bernoulli|Multinomial|Random")


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from nodes_of(attribute.g)


def held(kind):
    """The type of the tensors in a sequence or an optional."""
    field = kind.WhichOneof("value")
    return held(getattr(kind, field).elem_type) if field in ("sequence_type", "optional_type") else kind


def pairs(results, stored):
    for got, right in zip(results, stored, strict=True):
        if right is None:
            assert got is None
        elif isinstance(right, list):
            assert isinstance(got, list)
            yield from pairs(got, right)
        else:
            yield got, right


def is_inference_on_tensors(case):
    """Not training, random values, strings, types under 8 bits, float8, or another domain."""
    graph = case.model.graph
    nodes, ends = list(nodes_of(graph)), [*graph.input, *graph.output]
    attributes = [attribute for node in nodes for attribute in node.attribute]
    types = {held(value.type).tensor_type.elem_type for value in ends}
    types |= {tensor.data_type for tensor in [*graph.initializer, *(attribute.t for attribute in attributes)]}
    return not (
        re.search("_expanded|training_dropout", case.name)
        or any(attribute.name == "training_mode" and attribute.i for attribute in attributes)
        or any(node.domain or NOT_INFERENCE.search(node.op_type) for node in nodes)
        or not all(held(value.type).HasField("tensor_type") for value in ends)
        or any(TensorProto.DataType.Name(number).startswith(NARROW_TYPES) for number in types)
    )


def check(case):
    """Says whether it ran on our own kernels alone."""
    prepared = onnx_backend.prepare(case.model, threads=1)
    for inputs, outputs in case.data_sets:
        for got, stored in pairs(prepared.run(inputs), outputs):
            right = numpy_helper.to_array(stored) if isinstance(stored, TensorProto) else np.asarray(stored)
            assert (got.shape, got.dtype) == (right.shape, right.dtype)
            if right.dtype.kind in "biu":
                np.testing.assert_array_equal(got, right)
            else:
                # ONNX's own runner allows bfloat16 this much.
                rtol = max(case.rtol, 2**-6) if right.dtype.name == "bfloat16" else case.rtol
                np.testing.assert_allclose(got.astype(complex), right.astype(complex), rtol=rtol, atol=case.atol)
    return not prepared.session.fallbacks


def test_the_conformance_set_passes_and_mostly_on_our_own_kernels():
    with warnings.catch_warnings(action="ignore"):
        cases = list(filter(is_inference_on_tensors, load_model_tests(kind="node")))
    own, failures = 0, {}
    for case in cases:
        try:
            own += check(case)
        except Exception as error:
            failures[case.name] = " ".join(str(error).split())[:300]
    assert {name: why for name, why in failures.items() if name not in EXCLUDED} == {}
    assert failures.keys() == EXCLUDED.keys()
    page = (Path(__file__).parents[1] / "docs" / "formats" / "onnx.md").read_text()
    assert f"passes {len(cases) - len(failures):,} of the {len(cases):,} " in page
    assert own >= int(re.search(r"([\d,]+) of them on", page)[1].replace(",", "")) >= 750


def test_a_lone_node_runs_and_its_outputs_go_by_name_too():
    node = helper.make_node("Clip", ["x", "", "high"], ["y"])
    outputs = onnx_backend.run_node(node, [np.float32([1, 5]), np.float32(2)])
    assert outputs["y"].tolist() == outputs[0].tolist() == [1, 2]


@pytest.mark.parametrize(("device", "supported"), [("CPU", True), ("CPU:0", True), ("TPU", False)])
def test_devices(device, supported):
    assert onnx_backend.supports_device(device) == supported
