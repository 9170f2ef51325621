"""Models of one op, run by us and by ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import opscope


def one_op_model(op, inputs, *, opset=21, outputs=1, constants=(), domain="", attributes=None, **attrs):
    """The bytes of a model and its feeds. `inputs` are arrays or None; the positions in `constants` are weights.

    `outputs` is their number, or says for each slot whether it is connected. `attributes` is for names that are taken.
    """
    names = ["" if array is None else f"x{position}" for position, array in enumerate(inputs)]
    arrays = {name: np.asarray(array) for name, array in zip(names, inputs, strict=True) if name}
    weights = {names[position] for position in constants if names[position]}
    feeds = {name: array for name, array in arrays.items() if name not in weights}
    results = [
        f"y{at}" if on else "" for at, on in enumerate([True] * outputs if isinstance(outputs, int) else outputs)
    ]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, name="node", domain=domain, **attrs, **(attributes or {}))],
        "one_op",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        [numpy_helper.from_array(arrays[name], name) for name in sorted(weights)],
    )
    opsets = [helper.make_opsetid(*pair) for pair in ({domain: 1} | {"": opset}).items()]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    return model.SerializeToString(), feeds


def run_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options).run(None, feeds)


def optimised(model, path, level="EXTENDED"):
    """Have ONNX Runtime's optimiser write the model to `path`, in the format that its suffix names."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}")
    options.optimized_model_filepath, options.log_severity_level = str(path), 4
    onnxruntime.InferenceSession(model, options)
    return path


def run_opscope(model, feeds, backend="cpu", threads=1):
    """The outputs as a list. A fallback is a failure, since the backend under test would not have run."""
    session = opscope.Session(opscope.load(model), backend=backend, threads=threads)
    outputs = list(session.run(feeds).values())
    assert not session.fallbacks
    return outputs


def assert_matches_onnxruntime(op, inputs, *, backend="cpu", tolerance=1e-5, **options):
    """Floats may differ by `tolerance × max(1, |right value|)`; all else is exact."""
    model, feeds = one_op_model(op, inputs, **options)
    for got, right in zip(run_opscope(model, feeds, backend), run_onnxruntime(model, feeds), strict=True):
        assert (got.shape, got.dtype) == (right.shape, right.dtype)
        if right.dtype.kind == "f":
            np.testing.assert_allclose(got, right, rtol=tolerance / 2, atol=tolerance / 2)
        else:
            np.testing.assert_array_equal(got, right)
