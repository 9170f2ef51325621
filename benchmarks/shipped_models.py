"""Models as they go to devices, made by ONNX Runtime's own tools. All their weights are Apache-2.0."""

import json
import logging
import tempfile
from pathlib import Path

import ml_dtypes  # noqa: F401 - safetensors needs NumPy to know bfloat16
import numpy as np
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from benchmarks.models import cached, minilm, resnet18

_DECODER, _POSITIONS = "HuggingFaceTB/SmolLM2-135M-Instruct", 256


def optimised_minilm():
    def make():
        from onnxruntime.transformers.optimizer import optimize_model

        return optimize_model(str(minilm()), "bert", num_heads=12, hidden_size=384).model.SerializeToString()

    return cached("minilm_optimised.onnx", make)


def qoperator_resnet18(pictures):
    """Its weights are uint8: on x86 without VNNI, ONNX Runtime's sums of uint8 × int8 saturate."""

    def make():
        from onnxruntime import quantization

        class Samples(quantization.CalibrationDataReader):
            rest = ({"input": picture[None]} for picture in pictures)

            def get_next(self):
                return next(self.rest, None)

        with tempfile.TemporaryDirectory() as folder:
            folded, path, kind = Path(folder, "folded.onnx"), Path(folder, "int8.onnx"), quantization.QuantType.QUInt8
            quantization.quant_pre_process(resnet18(), folded, skip_symbolic_shape=True)
            form = quantization.QuantFormat.QOperator
            quantization.quantize_static(folded, path, Samples(), form, activation_type=kind, weight_type=kind)
            return path.read_bytes()

    return cached("resnet18_qoperator.onnx", make)


def kokoro():
    return Path(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"))


def decoder():
    """SmolLM2-135M in the ops of ONNX Runtime's model builder, with all its matrices in 4 bits."""

    def make():
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.WARNING)
        quantiser = MatMulNBitsQuantizer(_build_decoder(), block_size=32, op_types_to_quantize=("MatMul", "Gather"))
        quantiser.process()
        return quantiser.model.model.SerializeToString()

    return cached("smollm2_q4.onnx", make)


def _build_decoder():
    config = json.loads(Path(hf_hub_download(_DECODER, "config.json")).read_text())
    stored = load_file(hf_hub_download(_DECODER, "model.safetensors"))
    heads, groups = config["num_attention_heads"], config["num_key_value_heads"]
    size, epsilon = config["hidden_size"] // heads, config["rms_norm_eps"]
    angles = np.outer(np.arange(_POSITIONS), config["rope_theta"] ** (-np.arange(0, size, 2) / size))
    constants = {"cos": np.float32(np.cos(angles)), "sin": np.float32(np.sin(angles)), "one": np.int64([1])}
    nodes, pasts, presents = [], [], []

    def op(kind, inputs, name, *others, **attrs):
        domain = "com.microsoft" if kind.startswith(("Skip", "Group")) else ""
        nodes.append(helper.make_node(kind, inputs, [name, *others], name=name, domain=domain, **attrs))
        return name

    def weight(layer, transposed=False):
        array = stored[f"model.{layer}.weight"].astype(np.float32)
        constants[name := f"{layer}.weight{'.T' * transposed}"] = array.T if transposed else array
        return name

    def linear(x, layer, name=None):
        return op("MatMul", [x, weight(layer, transposed=True)], name or layer)

    def normalised(x, skip, layer):
        outputs = layer, "", "", f"{layer}.sum"
        return op("SkipSimplifiedLayerNormalization", [x, skip, weight(layer)], *outputs, epsilon=epsilon), outputs[3]

    last = op("Sub", [op("ReduceSum", ["attention_mask", "one"], "lengths", keepdims=0), "one"], "last")
    total = op("Squeeze", [op("Shape", ["attention_mask"], "width", start=1)], "total")
    lengths = [op("Cast", [name], f"{name}.int32", to=TensorProto.INT32) for name in (last, total)]
    residual = op("Gather", [weight("embed_tokens"), "input_ids"], "embedded")
    x = op("SimplifiedLayerNormalization", [residual, weight("layers.0.input_layernorm")], "first", epsilon=epsilon)
    for layer in range(count := config["num_hidden_layers"]):
        at = f"layers.{layer}."
        pasts += [f"past_key_values.{layer}.{kind}" for kind in ("key", "value")]
        presents += [f"present.{layer}.{kind}" for kind in ("key", "value")]
        inputs = [*(linear(x, f"{at}self_attn.{kind}_proj") for kind in "qkv"), *pasts[-2:], *lengths, "cos", "sin"]
        settings = {"num_heads": heads, "kv_num_heads": groups, "do_rotary": 1}
        x = op("GroupQueryAttention", inputs, f"{at}attention", *presents[-2:], **settings)
        x, residual = normalised(linear(x, f"{at}self_attn.o_proj"), residual, f"{at}post_attention_layernorm")
        gate = linear(x, f"{at}mlp.gate_proj")
        gate = op("Mul", [gate, op("Sigmoid", [gate], f"{at}sigmoid")], f"{at}silu")
        x = linear(op("Mul", [gate, linear(x, f"{at}mlp.up_proj")], f"{at}gated"), f"{at}mlp.down_proj")
        x, residual = normalised(x, residual, f"layers.{layer + 1}.input_layernorm" if layer + 1 < count else "norm")
    linear(x, "embed_tokens", "logits")

    def typed(names, *shape, kind=TensorProto.FLOAT):
        return [helper.make_tensor_value_info(name, kind, ["batch", *shape]) for name in names]

    tokens = typed(["input_ids"], "tokens", kind=TensorProto.INT64)
    mask = typed(["attention_mask"], "total", kind=TensorProto.INT64)
    graph = helper.make_graph(
        nodes,
        "smollm2",
        [*tokens, *mask, *typed(pasts, groups, "past", size)],
        [*typed(["logits"], "tokens", config["vocab_size"]), *typed(presents, groups, "total", size)],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)
