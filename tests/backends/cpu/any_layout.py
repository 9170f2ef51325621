"""Checks of one op against ONNX Runtime, and against itself on inputs that lie differently in memory."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.one_op import assert_matches_onnxruntime, one_op_model, run_opscope


def noise(*shape, dtype="float32", seed=0, low=-3, high=3):
    return np.asarray(np.random.default_rng([seed, *shape]).uniform(low, high, shape)).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def run(op, inputs, **options):
    outputs = run_opscope(*one_op_model(op, inputs, **options))
    return outputs[0] if len(outputs) == 1 else outputs


def _channels_last(name, array, opset):
    order = (0, *range(2, array.ndim), 1) if array.ndim > 2 else (1, 0)
    node = helper.make_node("Transpose", [f"{name}_stored"], [name], perm=np.argsort(order).tolist())
    return array.transpose(order), node, []


def _backwards_with_gaps(name, array, opset):
    if opset < 10:
        return _channels_last(name, array, opset)
    settings = {"starts": -1, "ends": -(2**40), "axes": array.ndim - 1, "steps": -2}
    constants = [numpy_helper.from_array(ints(value), f"{name}_{key}") for key, value in settings.items()]
    node = helper.make_node("Slice", [f"{name}_stored", *(constant.name for constant in constants)], [name])
    return array[..., ::-1].repeat(2, axis=-1), node, constants


def _stored_otherwise(data, feeds, store, names):
    """The same model, but that the op gets the inputs in `names` as strided views."""
    model, feeds = onnx.load_from_string(data), dict(feeds)
    for given in model.graph.input:
        if given.name in names:
            stored, node, constants = store(given.name, feeds.pop(given.name), model.opset_import[0].version)
            model.graph.node.insert(0, node)
            model.graph.initializer.extend(constants)
            given.CopyFrom(helper.make_tensor_value_info(node.input[0], given.type.tensor_type.elem_type, stored.shape))
            feeds[given.name] = stored
    return model.SerializeToString(), feeds


def assert_same_bits_in_any_layout(op, inputs, **options):
    model, feeds = one_op_model(op, inputs, **options)
    plain = run_opscope(model, feeds)
    matrices = [name for name, array in feeds.items() if array.ndim >= 2]
    for store, names in ((_channels_last, matrices), (_backwards_with_gaps, matrices[:1])):
        strided = run_opscope(*_stored_otherwise(model, feeds, store, names), threads=3)
        for got, right in zip(strided, plain, strict=True):
            assert (got.shape, got.tobytes()) == (right.shape, right.tobytes())


def check(op, *inputs, tolerance=1e-5, **options):
    assert_matches_onnxruntime(op, inputs, tolerance=tolerance, **options)
    assert_same_bits_in_any_layout(op, inputs, **options)
