import pytest

import opscope
from opscope_engine.graph import analyse
from opscope_engine.ops import dims
from opscope_engine.tensors import TensorInfo
from tests.corpus import CORPUS, load_case

# One keeps the boxes that NMS chooses; the other resizes by a quotient of floats, which no formula states exactly.
WITHOUT_FORMULAS = {"yolox_nano_nms", "superres"}


@pytest.mark.parametrize("name", CORPUS)
def test_symbolic_shapes_evaluate_to_the_shapes_of_a_run(name):
    path, feeds, _ = load_case(f"corpus/onnx/{name}")
    net = opscope.load(path)
    symbols = {
        dim: size
        for input_name, info in net.inputs.items()
        for dim, size in zip(info.shape, feeds[input_name].shape, strict=True)
        if isinstance(dim, str)
    }
    tensors, unknown = net.tensors, []
    for step in opscope.Session(net, backend="reference").steps(feeds):
        for tensor, array in step.outputs.items():
            info = tensors[tensor]
            assert info.dtype == array.dtype, tensor
            if info.shape is None or None in info.shape:
                unknown.append(tensor)
            for dim, size in zip(info.shape or array.shape, array.shape, strict=True):
                assert dims.evaluate(dim, symbols) in (size, None), (tensor, dim)
    if name not in WITHOUT_FORMULAS and not any(None in info.shape for info in net.inputs.values()):
        assert not unknown


@pytest.mark.parametrize("name", sorted(set(CORPUS) - {"yolox_nano_nms", "silero_vad_if"}))
def test_concrete_inputs_give_every_shape_before_a_run(name):
    path, feeds, right = load_case(f"corpus/onnx/{name}")
    inputs = {key: TensorInfo(array.shape, array.dtype) for key, array in feeds.items()}
    tensors = analyse(opscope.load(path), inputs=inputs).tensors
    assert [key for key, info in tensors.items() if info.shape is None or None in info.shape] == []
    assert {key: tensors[key].shape for key in right} == {key: array.shape for key, array in right.items()}
