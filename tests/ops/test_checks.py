import itertools

import numpy as np
import pytest

from opscope_engine.errors import InvalidError, UnsupportedError
from opscope_engine.ops import Call, Value, declaration, dims

FLOAT = np.dtype("float32")


def infer(op, *inputs, opset=21, outputs=1, **attrs):
    """A tuple is the shape of a float tensor, and a list the contents of an int64 one."""
    values = [Value(x, FLOAT) if isinstance(x, tuple) else x for x in inputs]
    values = [Value(np.shape(x), np.dtype("int64"), np.array(x)) if isinstance(x, list) else x for x in values]
    declared, names = declaration("", op, opset), tuple(f"x{at}" for at in range(len(inputs)))
    attrs = declared.complete(declared.coerce(attrs))
    return declared.infer(Call(op, "", opset, attrs, tuple(values), names, (True,) * outputs))


IMAGE, WEIGHT = (1, 3, 8, 8), (4, 3, 3, 3)
REFUSED = [
    ("Conv", [(1, 8, 8, 3), WEIGHT], {}, "Is the input NHWC"),
    ("Conv", [IMAGE, WEIGHT, (5,)], {}, "a bias for each"),
    ("Conv", [IMAGE, WEIGHT], {"strides": [0, 1]}, "strides"),
    ("Conv", [IMAGE, WEIGHT], {"pads": [-1, 0, 0, 0]}, "pads"),
    ("Conv", [IMAGE, WEIGHT], {"kernel_shape": [2, 2]}, "kernel_shape"),
    ("Conv", [IMAGE, WEIGHT], {"dilations": [4, 4]}, "too small"),
    ("Conv", [IMAGE, (4, 1, 3, 3)], {"group": 3}, "does not divide"),
    ("Conv", [IMAGE], {}, "required"),
    ("MaxPool", [IMAGE], {"kernel_shape": [2, 2], "pads": [2, 0, 0, 0]}, "only padding"),
    ("Add", [(2, 3), (4,)], {}, "do not broadcast"),
    ("Add", [(2,), [1, 2]], {}, "one dtype"),
    ("MatMul", [(2, 3), (4, 5)], {}, "3 columns meet 4 rows"),
    ("Gemm", [(2, 3), (3, 5), (3, 5)], {}, "does not broadcast"),
    ("Einsum", [(2, 3), (4, 5)], {"equation": "ij,jk->ik"}, "'j'"),
    ("Reshape", [(2, 3), [4, -1]], {}, "6 elements"),
    ("Transpose", [(2, 3)], {"perm": [0, 0]}, "perm"),
    ("ReduceSum", [(2, 3), [1, -1]], {}, "twice"),
    ("Concat", [(2, 3), (3, 3)], {"axis": 1}, "must agree"),
    ("TopK", [(2, 3), [4]], {"outputs": 2}, "only 3"),
    ("LSTM", [(5, 1, 3), (1, 8, 4), (1, 8, 2)], {}, r"\[1, 8, 3\]"),
    ("LayerNormalization", [(2, 3), (2,)], {}, "does not broadcast"),
    ("QuantizeLinear", [IMAGE, (4,)], {}, "a scale for each"),
    ("GatherElements", [(1, 3), [[0], [0]]], {"axis": 1}, "reach past"),
    ("NonMaxSuppression", [(1, 5, 4), (1, 2, 6)], {}, "a score for each"),
    ("Resize", [IMAGE], {}, "exactly one"),
    ("Unique", [(2, 3)], {"axis": 2**40}, "out of range"),
    ("Conv", [IMAGE, WEIGHT], {"pads": [1, 1, 1, 1], "auto_pad": "VALID"}, "exclude each other"),
]


@pytest.mark.parametrize(("op", "inputs", "attrs", "cause"), REFUSED)
def test_a_call_that_cannot_work_is_refused_with_its_cause(op, inputs, attrs, cause):
    with pytest.raises(InvalidError, match=cause):
        infer(op, *inputs, **attrs)


@pytest.mark.parametrize(
    ("op", "opset", "cause"),
    [("relu", 21, "Did you mean 'Relu'"), ("Gelu", 13, "opset 20"), ("SequenceAt", 10, "opset 11"), ("Add", 6, "7")],
)
def test_an_op_that_we_lack_is_unsupported(op, opset, cause):
    with pytest.raises(UnsupportedError, match=cause):
        declaration("", op, opset)


def test_keywords_take_their_canonical_form():
    assert declaration("", "Cast", 21).coerce({"to": "float16"}) == {"to": 10}
    assert declaration("", "Elu", 21).coerce({"alpha": 0.1}) == {"alpha": float(np.float32(0.1))}


def test_symbolic_slices_have_the_lengths_of_python_slices():
    bounds = [-(2**63), -4, -1, 0, 1, 3, 2**63 - 1]
    for start, end, step in itertools.product(bounds, bounds, [1, 2, -1, -2]):
        (result,) = infer("Slice", ("n",), [start], [end], [0], [step])
        # Backwards from before the first element, ONNX and Python differ.
        for size in (size for size in range(1, 8) if step > 0 or start >= -size):
            assert dims.evaluate(result.shape[0], {"n": size}) == len(range(size)[start:end:step]), (start, end, step)


class GrowingBody:
    """A loop body that makes its carried value one row longer, and scans out a vector of three."""

    input_count, output_count = 3, 3

    def infer(self, inputs):
        _, condition, carried = inputs
        rows, columns = carried.shape
        return condition, Value((dims.add(rows, 1), columns), FLOAT), Value((3,), FLOAT)


def test_a_loop_forgets_the_sizes_that_change_and_counts_its_scan_outputs():
    carried, scanned = infer("Loop", [5], None, (1, 4), outputs=2, body=GrowingBody())
    assert (carried.shape, scanned.shape) == ((None, 4), (5, 3))


def test_a_loop_body_with_the_wrong_arity_is_refused():
    with pytest.raises(InvalidError, match="body must have 4 inputs"):
        infer("Loop", [5], None, (1, 4), (2,), outputs=2, body=GrowingBody())
