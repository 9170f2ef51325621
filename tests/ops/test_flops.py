import numpy as np
import pytest

import opscope
from tests.one_op import one_op_model

IMAGE = (2, 4, 8, 8)
# Two operations for each multiply-add, counted by hand.
COUNTS = [
    ("Conv", [IMAGE, (6, 2, 3, 3)], {"group": 2, "strides": [2, 1]}, 2 * (2 * 6 * 3 * 6) * (2 * 3 * 3)),
    ("ConvTranspose", [IMAGE, (4, 5, 3, 3)], {"strides": [2, 2]}, 2 * (2 * 4 * 8 * 8) * (5 * 3 * 3)),
    ("MatMul", [(2, 1, 5, 7), (3, 7, 4)], {}, 2 * (2 * 3) * 5 * 7 * 4),
    ("MatMul", [(7,), (7,)], {}, 2 * 7),
    ("Gemm", [(7, 5), (3, 7)], {"transA": 1, "transB": 1}, 2 * 5 * 7 * 3),
    ("Einsum", [(2, 5, 7), (2, 7, 3)], {"equation": "...ij,...jk->...ik"}, 2 * 2 * 5 * 7 * 3),
    ("Attention", [(1, 4, 3, 8), (1, 2, 5, 8), (1, 2, 5, 6)], {"opset": 23}, 2 * (4 * 3 * 5) * (8 + 6)),
    ("LSTM", [(5, 2, 3), (1, 16, 3), (1, 16, 4)], {"hidden_size": 4}, 2 * (5 * 2) * 16 * (3 + 4)),
    ("MaxPool", [IMAGE], {"kernel_shape": [2, 2], "strides": [2, 2]}, 2 * 4 * 8 * 8),
    ("ReduceSum", [IMAGE], {}, 2 * 4 * 8 * 8),
    ("Add", [(3, 1), (5,)], {}, 15),
    ("Relu", [(0, 5)], {}, 0),
    ("Transpose", [IMAGE], {}, 0),
]


@pytest.mark.parametrize(("op", "shapes", "options", "count"), COUNTS)
def test_a_step_counts_the_arithmetic_of_its_op(op, shapes, options, count):
    model, feeds = one_op_model(op, [np.ones(shape, np.float32) for shape in shapes], **options)
    [step] = opscope.Session(opscope.load(model), "reference").steps(feeds)
    assert step.info.flops == count
