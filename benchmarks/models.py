"""The benchmark models that are too large to store. Their weights, both Apache-2.0, are fetched on first use."""

import os
from pathlib import Path

import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opscope"


def resnet18():
    """The path of a model that takes `input`, float32 [N, 3, 224, 224], normalised as for ImageNet."""
    return cached("resnet18.onnx", lambda: _build_resnet18().SerializeToString())


def minilm():
    """The path of a model that takes `input_ids`, `attention_mask` and `token_type_ids`, int64 [batch, tokens]."""
    return cached(
        "minilm.onnx", lambda: Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")).read_bytes()
    )


def cached(name, make):
    path = CACHE / name
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.tmp")
        draft.write_bytes(make())
        draft.replace(path)
    return path


def _build_resnet18():
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    nodes = []

    def op(kind, inputs, name, **attrs):
        nodes.append(helper.make_node(kind, inputs, [name], name=name, **attrs))
        return name

    def conv_norm(x, conv, norm, stride):
        k = weights[f"{conv}.weight"].shape[-1]
        x = op("Conv", [x, f"{conv}.weight"], conv, kernel_shape=[k, k], strides=[stride] * 2, pads=[k // 2] * 4)
        statistics = [f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        return op("BatchNormalization", [x, *statistics], norm)

    x = op("Relu", [conv_norm("input", "conv1", "bn1", 2)], "act1")
    x = op("MaxPool", [x], "maxpool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for layer in range(1, 5):
        for block in range(2):
            at, stride = f"layer{layer}.{block}.", 2 if layer > 1 and block == 0 else 1
            y = op("Relu", [conv_norm(x, at + "conv1", at + "bn1", stride)], at + "act1")
            y = conv_norm(y, at + "conv2", at + "bn2", 1)
            if stride == 2:
                x = conv_norm(x, at + "downsample.0", at + "downsample.1", 2)
            x = op("Relu", [op("Add", [y, x], at + "add")], at + "act2")
    x = op("Flatten", [op("GlobalAveragePool", [x], "pool")], "flat")
    op("Gemm", [x, "fc.weight", "fc.bias"], "logits", transB=1)
    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, ["N", 3, 224, 224])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["N", 1000])],
        [numpy_helper.from_array(v, k) for k, v in sorted(weights.items()) if "num_batches" not in k],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
