"""Sizes that only a real GPU gets through."""

import numpy as np
import pytest

import opscope
from tests.backends.cuda.against_reference import assert_matches_reference
from tests.backends.cuda.cases import LARGE_CASES
from tests.backends.cuda.check_nms import assert_onnx_nms_matches_cpu, grid_boxes
from tests.backends.cuda.nets import normal
from tests.corpus import CORPUS, assert_passes_check, load_case


@pytest.mark.parametrize("case", LARGE_CASES, ids=[case.op for case in LARGE_CASES])
def test_a_large_op_matches_reference(case):
    # A product sums thousands of terms here, to results in the hundreds.
    assert_matches_reference(case, tolerance=1e-3 if case.op in ("MatMul", "Gemm", "Conv") else 2e-5)


@pytest.mark.parametrize(("count", "limit"), [(10_000, 10_000), (10_000, 300), (30_011, 30_011)])
def test_nms_on_many_boxes_keeps_what_the_cpu_keeps(count, limit):
    boxes = grid_boxes(1, count, side=150) * np.float32(1.1)
    np.testing.assert_equal(*(opscope.nms_keep(boxes, 0.25, limit, backend) for backend in ("cuda", "cpu")))
    assert_onnx_nms_matches_cpu(boxes, normal(1, 2, count).round(2), limit)


@pytest.mark.parametrize("name", CORPUS)
def test_a_corpus_model_passes_its_check_stepped_and_plain(name):
    path, feeds, right = load_case(f"corpus/onnx/{name}")
    session = opscope.Session(opscope.load(path), backend="cuda")
    stepped = session.run(feeds, after=lambda tensors, info: None)
    assert_passes_check(f"corpus/onnx/{name}", stepped, right)
    for _ in range(2):
        np.testing.assert_equal(session.run(feeds), stepped)
