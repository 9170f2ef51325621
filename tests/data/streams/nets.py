"""Small models with state, and their answers worked out in NumPy."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

import opscope

WORDS = ["the", "a", "cat", "dog", "sat", "ran", "on", "by", "mat", "tree", "and", "then", "up", "in", ".", ","]
_WORDS, _PLACES, _HEAD = np.random.default_rng(3).standard_normal((3, 16, 16), np.float32)


def _net(nodes, inputs, outputs, constants):
    ends = [[helper.make_tensor_value_info(*each) for each in side] for side in (inputs, outputs)]
    nodes = [helper.make_node(op, reads, [name], name=name, **attrs) for op, reads, name, attrs in nodes]
    graph = helper.make_graph(nodes, "tiny", *ends, [numpy_helper.from_array(v, k) for k, v in constants.items()])
    return opscope.load(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
    )


def integrator(ceiling=1e9, gain=1.0):
    """stateN = min(gain * state + x, ceiling)"""
    nodes = [("Mul", ["state", "gain"], "kept", {}), ("Add", ["kept", "x"], "sum", {})]
    nodes += [("Min", ["sum", "ceiling"], "stateN", {}), ("Neg", ["stateN"], "y", {})]
    inputs, outputs = (
        [(name, TensorProto.FLOAT, [1, 4]) for name in side] for side in (("x", "state"), ("y", "stateN"))
    )
    return _net(nodes, inputs, outputs, {"ceiling": np.float32([ceiling]), "gain": np.float32([gain])})


def decoder(last_place=15):
    """Its logits depend on the cache, the positions and the mask's length. Positions stop at `last_place`."""
    nodes = [
        ("Min", ["position_ids", "last"], "place", {}),
        ("Gather", ["words", "input_ids"], "word", {}),
        ("Gather", ["places", "place"], "where", {}),
        ("Mul", ["word", "where"], "key", {}),
        ("Concat", ["past_key_values.0.key", "key"], "present.0.key", {"axis": 1}),
        ("Cast", ["attention_mask"], "mask", {"to": TensorProto.FLOAT}),
        ("MatMul", ["mask", "present.0.key"], "context", {}),
        ("MatMul", ["context", "head"], "logits", {}),
    ]
    inputs = [(name, TensorProto.INT64, [1, "new"]) for name in ("input_ids", "position_ids")]
    inputs += [("attention_mask", TensorProto.INT64, [1, "total"]), ("use_cache_branch", TensorProto.BOOL, [1])]
    inputs += [("past_key_values.0.key", TensorProto.FLOAT, [1, "past_sequence_length", 16])]
    outputs = [("logits", TensorProto.FLOAT, [1, 1, 16]), ("present.0.key", TensorProto.FLOAT, [1, "total", 16])]
    return _net(
        nodes, inputs, outputs, {"words": _WORDS, "places": _PLACES, "head": _HEAD, "last": np.int64([last_place])}
    )


def greedy(prompt, count):
    """With no cache."""
    ids = list(prompt)
    for _ in range(count):
        ids.append(int(((_WORDS[ids] * _PLACES[: len(ids)]).sum(0) @ _HEAD).argmax()))
    return ids[len(prompt) :]


def tokenizer():
    made = Tokenizer(models.WordLevel({word: at for at, word in enumerate(WORDS)}, unk_token="."))
    made.pre_tokenizer = pre_tokenizers.Whitespace()
    return made
