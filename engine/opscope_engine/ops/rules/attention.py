"""Attention and rotary position embeddings."""

from onnx import TensorProto

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims, flops
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.onnx_inference import infer_with_onnx
from opscope_engine.ops.rules.operands import (
    choice,
    described,
    differ,
    expect_shape,
    expect_stretches,
    fits,
    operand,
    positive,
    ranked,
)
from opscope_engine.ops.rules.table import rule
from opscope_engine.tensors import Shape


def _by_head(call: Call, position: int, rank: int, attribute: str) -> Shape:
    """An input's shape as `[batch, heads, sequence, head size]`, whichever of the two layouts it has."""
    if rank != 3:
        return ranked(call, position, 4, "[batch, heads, sequence, head size], or else all have rank 3")
    batch, length, hidden = ranked(call, position, 3, "[batch, sequence, hidden], or else all have rank 4")
    heads = positive(call, attribute)
    if isinstance(hidden, int) and hidden % heads:
        raise ShapeError(f"{attribute} {heads} does not divide the last size of input {described(call, position)}")
    return (batch, heads, length, dims.floor_divide(hidden, heads))


@rule("Attention", family="MatMul", flops=flops.attention)
def attention(call: Call) -> list[Value]:
    choice(call, "qk_matmul_output_mode", 0, 1, 2, 3)
    choice(call, "softmax_precision", TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.BFLOAT16)
    for name in ("left_window_size", "right_window_size"):
        if call.attrs.get(name, -1) < -1:
            raise InvalidError(f"{name} must be -1 or more, not {call.attrs[name]}")
    if bool(call.input(4)) != bool(call.input(5)):
        raise InvalidError("past_key and past_value must be given together")
    if (query := operand(call, 0).shape) is None:
        return []
    batch, heads, length, size = _by_head(call, 0, len(query), "q_num_heads")
    key, value = (_by_head(call, position, len(query), "kv_num_heads") for position in (1, 2))
    _, shared_heads, keys, _ = key
    uneven = isinstance(heads, int) and isinstance(shared_heads, int) and (not shared_heads or heads % shared_heads)
    if uneven or not fits(key, (batch, None, None, size)) or not fits(value, (batch, shared_heads, keys, None)):
        raise ShapeError(
            f"query {described(call, 0)}, key {described(call, 1)} and value {described(call, 2)} "
            "disagree on the batch, the heads, the number of keys or the head size"
        )
    if call.input(4):
        past = ranked(call, 4, 4, "[batch, heads, past, head size]")[2]
        expect_shape(call, 4, (batch, shared_heads, past, size), "[batch, heads, past, head size]")
        expect_shape(call, 5, (batch, shared_heads, past, value[3]), "[batch, heads, past, head size]")
        keys = dims.add(keys, past)
    mask = operand(call, 3).shape
    # A mask may be shorter than the keys: the rest are masked out.
    covered = dims.minimum(mask[-1], keys) if mask else keys
    expect_stretches(call, 3, (batch, heads, length, covered))
    expect_shape(call, 6, (batch,), "a length for each of the batch")
    merged = (batch, length, dims.multiply(heads, value[3]))
    return [
        Value(merged if len(query) == 3 else (batch, heads, length, value[3])),
        Value((batch, shared_heads, keys, size)),
        Value((batch, shared_heads, keys, value[3])),
        Value((batch, heads, length, keys)),
    ]


@rule("RotaryEmbedding", family="BinaryOp", flops=flops.per_output)
def rotary_embedding(call: Call) -> Value:
    if (shape := operand(call, 0).shape) is None:
        return Value()
    batch, _, length, size = _by_head(call, 0, len(shape), "num_heads")
    rotated = call.attrs["rotary_embedding_dim"] or size
    half = dims.floor_divide(rotated, 2)
    if differ(dims.multiply(half, 2), rotated) or differ(dims.minimum(rotated, size), rotated):
        raise ShapeError(f"the rotated size {rotated} must be even, and at most the head size {size}")
    if call.input(3):
        ranked(call, 3, 2, "[batch, sequence]")
        expect_stretches(call, 3, (batch, length))
        expect_shape(call, 1, (None, half), "[positions, rotated size / 2]")
    else:
        expect_shape(call, 1, (None, None, half), "[batch, sequence, rotated size / 2]")
        expect_stretches(call, 1, (batch, length, half))
    if (cosines := operand(call, 1).shape) is not None:
        expect_shape(call, 2, cosines, "that of the cosines")
    return Value(shape)


rule("LinearAttention", family="MatMul")(infer_with_onnx)
