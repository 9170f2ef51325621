"""What MNN's own converter makes of other models, against what the real MNN then computes."""

import numpy as np
import onnx
import pytest

import opscope
from tests.corpus import load_case
from tests.formats.mnn import real_mnn
from tests.formats.mnn.peers import assert_agree, noise, reloaded, run
from tests.onnx_text import model_bytes

TRANSFORMER = """
block (int32[1,6] ids, float[1,1,1,6] mask) => (float[1,6,16] y, float[1,16] pooled)
<int64[4] heads = {1,6,2,8}, int64[3] joined = {0,0,-1}, float root = {2.83}, float half = {0.5}, float one = {1.0},
 float two = {1.41421356}, int64 first = {0}> {
    words = Gather(table, ids)
    x = Add(words, places)
    normal = LayerNormalization(x, gamma, beta)
    qkv = MatMul(normal, project)
    q0, k0, v0 = Split<axis = -1>(qkv)
    q1 = Reshape(q0, heads)
    k1 = Reshape(k0, heads)
    v1 = Reshape(v0, heads)
    q = Transpose<perm = [0,2,1,3]>(q1)
    k = Transpose<perm = [0,2,3,1]>(k1)
    v = Transpose<perm = [0,2,1,3]>(v1)
    scores = MatMul(q, k)
    scaled = Div(scores, root)
    masked = Add(scaled, mask)
    attention = Softmax(masked)
    mixed = MatMul(attention, v)
    by_word = Transpose<perm = [0,2,1,3]>(mixed)
    merged = Reshape(by_word, joined)
    residual = Add(x, merged)
    h = MatMul(residual, dense)
    h1 = Div(h, two)
    h2 = Erf(h1)
    h3 = Add(h2, one)
    h4 = Mul(h, h3)
    gelu = Mul(h4, half)
    y = LayerNormalization(gelu, gamma, beta)
    start = Gather<axis = 1>(y, first)
    pooled = Tanh(start)
}
"""
WEIGHTS = {"table": (20, 16), "places": (6, 16), "gamma": (16,), "beta": (16,), "project": (16, 48), "dense": (16, 16)}
OPTIONS = {
    "plain": [],
    "half": ["--fp16"],
    "external": ["--saveExternalData"],
    "3 bits, external": ["--weightQuantBits", "3", "--saveExternalData"],
    "half, external": ["--fp16", "--saveExternalData"],
}
REAL_MODELS = ["onnx/silero_vad_lstm", "tflite/hand_recrop_float", "tflite/resnet8_float"]


def converted(jobs, folder):
    """For each name: our net, its feeds and MNN's outputs. A job is a model's path, its feeds and any options."""
    paths = {name: folder / f"{index}.mnn" for index, name in enumerate(jobs)}
    real_mnn.convert([path.suffix[1:].upper(), path, paths[name], *more] for name, (path, _, more) in jobs.items())
    nets = {name: opscope.load(path) for name, path in paths.items()}
    real = real_mnn.run([(paths[name], jobs[name][1], net.outputs) for name, net in nets.items()], folder)
    return {name: (nets[name], jobs[name][1], right) for name, right in zip(jobs, real, strict=True)}


@pytest.fixture(scope="module")
def transformers(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("transformer"), onnx.load_from_string(model_bytes(TRANSFORMER, 17, 9))
    del model.opset_import[1]
    for seed, (name, shape) in enumerate(WEIGHTS.items()):
        model.graph.initializer.append(onnx.numpy_helper.from_array(noise(*shape, seed=seed) * 0.4, name))
    onnx.save(model, path := folder / "block.onnx")
    feeds = {"ids": np.int32([[1, 4, 7, 19, 0, 3]]), "mask": np.float32([[[[0, 0, 0, 0, -9, -9]]]])}
    return converted({name: (path, feeds, options) for name, options in OPTIONS.items()}, folder)


@pytest.fixture(scope="module")
def real_models(tmp_path_factory):
    jobs = {}
    for name in REAL_MODELS:
        path, feeds, _ = load_case(f"corpus/{name}")
        jobs[name] = path.with_name(f"model.{name.partition('/')[0]}"), feeds, []
    return converted(jobs, tmp_path_factory.mktemp("converted"))


def assert_runs_as_mnn_does(net, feeds, right):
    for name, array in feeds.items():
        # The converter states an open batch size as 1.
        net.set_tensor(name, shape=array.shape)
    assert_agree(run(net, feeds), right)
    assert opscope.diff(net, reloaded(net)) == []


@pytest.mark.parametrize("options", OPTIONS)
def test_transformer(options, transformers):
    assert {"LayerNorm", "MatMul", "UnaryOp"} <= {node.op for node in transformers[options][0].nodes}
    assert_runs_as_mnn_does(*transformers[options])


@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_model(name, real_models):
    assert_runs_as_mnn_does(*real_models[name])
