"""Rules for matrix products, reductions and normalisations."""

from opscope_engine.formats.lowering import decompositions
from opscope_engine.formats.lowering.operands import axis_of, int32s, is_dense, reduced_axes
from opscope_engine.formats.tflite.lowering.builder import NUMBERS, TO_FIRST, TfliteBuilder, rule
from opscope_engine.ops.tflite.reduction import REDUCTIONS

_COUNTERPARTS = {theirs: ours for ours, theirs in REDUCTIONS.items()}

rule.decompose(
    GlobalAveragePool=decompositions.global_pool,
    GlobalMaxPool=decompositions.global_pool,
    BatchNormalization=decompositions.batch_normalization,
    InstanceNormalization=decompositions.instance_normalization,
    LayerNormalization=decompositions.layer_normalization,
)


@rule("Gemm")
def _gemm(b: TfliteBuilder) -> str:
    if not is_dense(b):
        return b.decomposed(decompositions.gemm)
    rows = b.permuted(b.x, (1, 0)) if b.attrs["transA"] else b.x
    weights = b.input(1) if b.attrs["transB"] else b.permuted(b.input(1), (1, 0))
    return b.add("FULLY_CONNECTED", rows, weights, b.input(2))


@rule("MatMul")
def _matmul(b: TfliteBuilder) -> str:
    left, right = b.inputs
    if b.rank(right) == 2 and b.contents(right) is not None:
        return b.add("FULLY_CONNECTED", left, b.permuted(right, (1, 0)), "", keep_num_dims=1)
    if min(b.rank(left), b.rank(right)) > 1:
        return b.add("BATCH_MATMUL", left, right)
    rows = left if b.rank(left) > 1 else b.add("EXPAND_DIMS", left, int32s(0))
    columns = right if b.rank(right) > 1 else b.add("EXPAND_DIMS", right, int32s(1))
    return b.reshaped(b.add("BATCH_MATMUL", rows, columns), b.shape(b.y))


@rule(*REDUCTIONS.values(), dtypes=NUMBERS)
def _reduce(b: TfliteBuilder) -> str:
    op, axes, keep = _COUNTERPARTS[b.op], reduced_axes(b), b.attrs["keepdims"]
    if b.prefers_channels_last(b.x):
        moved = int32s([TO_FIRST[axis] for axis in axes])
        return b.channels_first(b.add(op, b.channels_last(b.x), moved, keep_dims=keep))
    return b.add(op, b.x, int32s(axes), keep_dims=keep)


@rule("ArgMax", "ArgMin", dtypes=("float32", "int32", "int8", "uint8"))
def _arg_extreme(b: TfliteBuilder) -> str:
    b.expect(select_last_index=0)
    axis = int32s(axis_of(b))
    indices = b.add("ARG_MAX" if b.op == "ArgMax" else "ARG_MIN", b.x, axis)
    return b.add("EXPAND_DIMS", indices, axis) if b.attrs["keepdims"] else indices


@rule("Softmax", "LogSoftmax")
def _softmax(b: TfliteBuilder) -> str:
    return b.along_last_axis(axis_of(b), lambda x: b.add("SOFTMAX" if b.op == "Softmax" else "LOG_SOFTMAX", x))
