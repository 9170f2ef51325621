"""Convolutions and pools."""

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims, flops
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.onnx_inference import infer_with_onnx
from opscope_engine.ops.rules.operands import (
    at_least_rank,
    better,
    described,
    differ,
    expect_shape,
    expect_single,
    fits,
    numbers,
    operand,
    positive,
    ranked,
    sizes_in,
    unknown_sizes,
)
from opscope_engine.ops.rules.quantization import expect_per_channel
from opscope_engine.ops.rules.table import rule
from opscope_engine.ops.windows import output_sizes, window
from opscope_engine.tensors import Shape, shape_text


def _convolved(call: Call, weight_at: int, bias_at: int | None) -> Shape | None:
    group, transposed = positive(call, "group"), call.op == "ConvTranspose"
    pads, auto_pad = call.attrs.get("pads", ()), call.attrs.get("auto_pad") or "NOTSET"
    if auto_pad != "NOTSET" and any(pads):
        raise InvalidError(f"pads {list(pads)} and auto_pad {auto_pad!r} exclude each other. Give one of them.")
    known = at_least_rank(call, weight_at, 3) or at_least_rank(call, 0, 3)
    if known is None:
        return None
    batch, channels, *sizes = ranked(call, 0, len(known), f"that of weight {described(call, weight_at)}")
    leading, per_group, *kernel = operand(call, weight_at).shape or (None,) * len(known)
    if 0 in (leading, per_group):
        raise ShapeError(f"weight {described(call, weight_at)} has no channels")
    if isinstance(leading, int) and leading % group:
        raise ShapeError(f"group {group} does not divide the first size of weight {described(call, weight_at)}")
    expected, filters = dims.multiply(per_group, group), leading
    if transposed:
        expected, filters = filters, expected
    if differ(channels, expected):
        groups = f" in {group} groups" if group > 1 else ""
        hint = " Is the input NHWC? Transpose it to NCHW." if len(sizes) == 2 and sizes[-1] == expected else ""
        raise ShapeError(
            f"input {described(call, 0)} has {channels} channels, "
            f"but weight {described(call, weight_at)} expects {expected}{groups}.{hint}"
        )
    stated = call.attrs.get("kernel_shape") or tuple(kernel)
    if not fits(stated, tuple(kernel)):
        raise ShapeError(f"kernel_shape {shape_text(stated)} differs from that of weight {described(call, weight_at)}")
    if bias_at is not None:
        expect_shape(call, bias_at, (filters,), "a bias for each output channel")
    return (batch, filters, *output_sizes(call.attrs, tuple(sizes), tuple(map(better, kernel, stated)), transposed))


@rule("Conv", "ConvTranspose", family="Convolution", flops=flops.convolution)
def conv(call: Call) -> Value:
    return Value(_convolved(call, 1, 2))


@rule("ConvInteger", family="Convolution", flops=flops.convolution)
def conv_integer(call: Call) -> Value:
    shape = _convolved(call, 1, None)
    expect_single(call, 2)
    expect_per_channel(call, 3, shape[1] if shape else None)
    return Value(shape)


@rule("QLinearConv", family="Convolution", flops=flops.convolution)
def qlinear_conv(call: Call) -> Value:
    shape = _convolved(call, 3, 8)
    expect_single(call, 1, 2, 6, 7)
    for position in (4, 5):
        expect_per_channel(call, position, shape[1] if shape else None)
    return Value(shape)


@rule("DeformConv", family="Convolution", flops=flops.convolution)
def deform_conv(call: Call) -> Value:
    shape, weight = _convolved(call, 1, 3), operand(call, 1).shape
    if shape and weight:
        taps = dims.product((positive(call, "offset_group"), *weight[2:]))
        expect_shape(call, 2, (shape[0], dims.multiply(taps, len(shape) - 2), *shape[2:]), "offsets for each tap")
        expect_shape(call, 4, (shape[0], taps, *shape[2:]), "a mask for each tap")
    return Value(shape)


def _pool_input(call: Call) -> Shape:
    kernel = call.attrs["kernel_shape"]
    if not kernel:
        raise InvalidError("kernel_shape must not be empty")
    return ranked(call, 0, len(kernel) + 2, f"[N, C] and an axis for each entry of kernel_shape {list(kernel)}")


@rule("MaxPool", "AveragePool", "LpPool", family="Pooling", flops=flops.pooling)
def pool(call: Call) -> list[Value]:
    if call.op == "LpPool":
        positive(call, "p")
    shape = _pool_input(call)
    output = output_sizes(call.attrs, shape[2:], call.attrs["kernel_shape"])
    if sizes := numbers(shape[2:]):
        _check_no_window_is_empty(call, sizes)
    return [Value((*shape[:2], *output))] * 2


def _check_no_window_is_empty(call: Call, sizes: tuple[int, ...]) -> None:
    placed = window(call.attrs, sizes, call.attrs["kernel_shape"])
    for axis, size in enumerate(sizes):
        stride, dilation, begin = placed.strides[axis], placed.dilations[axis], placed.begin[axis]
        outputs = placed.output[axis]
        # The windows between the two ends can miss the input only by stepping over it.
        suspects = range(min(outputs, begin // stride + 1)) if dilation > size else (0,)
        for output in (outputs - 1, *suspects[: size + 1]):
            start = output * stride - begin
            skipped = max(-(start // dilation), 0)
            if skipped >= placed.kernel[axis] or start + skipped * dilation >= size:
                raise ShapeError(
                    f"a window along axis {axis + 2} of input {described(call, 0)} holds only padding. "
                    "Make the pads smaller than the kernel."
                )


@rule("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", family="Pooling", flops=flops.per_input)
def global_pool(call: Call) -> Value:
    if call.op == "GlobalLpPool":
        positive(call, "p")
    shape = at_least_rank(call, 0, 3)
    if shape is None:
        return Value()
    if 0 in shape[2:]:
        raise ShapeError(f"input {described(call, 0)} has nothing to pool")
    return Value((*shape[:2], *(1,) * (len(shape) - 2)))


@rule("MaxUnpool", family="Pooling", flops=flops.per_input, reads=("output_shape",))
def max_unpool(call: Call) -> Value:
    shape = _pool_input(call)
    expect_shape(call, 1, shape, "an index for each element")
    sizes = output_sizes(call.attrs, shape[2:], call.attrs["kernel_shape"], transposed=True)
    if not call.input(2):
        return Value((*shape[:2], *sizes))
    expect_shape(call, 2, (len(shape),), "a size for each axis")
    return Value(sizes_in(call, 2) or unknown_sizes(shape))


rule("CausalConvWithState", family="Convolution", flops=flops.convolution)(infer_with_onnx)
