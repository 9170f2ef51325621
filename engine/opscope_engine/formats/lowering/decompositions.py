"""ONNX ops in terms of simpler ONNX ops, for `Builder.decomposed`. They are written as expansions are, in opset 21."""

from functools import partial, reduce
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.ops.call import Call
from opscope_engine.ops.expansion import Expand, Expansion, Term
from opscope_engine.tensors import Array


def simpler_form(call: Call) -> Expand | None:
    """What every format does with Dropout, Sum, Max and Min of other than two inputs, and the old Softmax."""
    if call.op == "Dropout":
        return _dropout
    if call.op == "Sum" or (call.op in ("Max", "Min") and len(call.inputs) != 2):
        return _in_pairs
    if call.op in ("Softmax", "LogSoftmax") and call.opset < 13:
        shape = call.inputs[0].shape if call.inputs[0] else None
        if shape is None or any(size != 1 for size in shape[call.attrs["axis"] :][1:]):
            return _softmax_of_rows
    return None


def _contents(term: Term) -> Array:
    if term.data is None or term.data.dtype == object:
        raise FormatError(f"{term.name!r} must be a constant")
    return term.data


def _rank(term: Term) -> int:
    if term.shape is None:
        raise FormatError(f"the rank of {term.name!r} must be known")
    return len(term.shape)


def _dropout(g: Expansion, x: Term, ratio: Term | None = None, training: Term | None = None) -> Term:
    if training and _contents(training).any():
        raise FormatError("it cannot be saved in training mode")
    return x


def _in_pairs(g: Expansion, *operands: Term) -> Term:
    return reduce(partial(g.add, "Add" if g.op == "Sum" else g.op), operands)


def _softmax_of_rows(g: Expansion, x: Term) -> Term:
    """Before opset 13, all the axes from `axis` on count as one."""
    rows = g.add("Flatten", x, axis=g.attrs["axis"] % _rank(x))
    return g.add("Reshape", g.add(g.op, rows, axis=1), g.add("Shape", x))


def log_softmax(g: Expansion, x: Term) -> Term:
    axes = [g.attrs["axis"]]
    shifted = g.add("Sub", x, g.add("ReduceMax", x, axes))
    return g.add("Sub", shifted, g.add("Log", g.add("ReduceSum", g.add("Exp", shifted), axes)))


def softplus(g: Expansion, x: Term) -> Term:
    """max(x, 0) + log(1 + exp(-|x|)), which does not overflow."""
    small = g.add("Exp", g.add("Neg", g.add("Abs", x)))
    return g.add("Add", g.add("Relu", x), g.add("Log", g.add("Add", small, 1)))


def reciprocal(g: Expansion, x: Term) -> Term:
    return g.add("Div", 1, x)


def is_nan(g: Expansion, x: Term) -> Term:
    """Not by Equal, since for MNN a NaN equals itself."""
    return g.add("Not", g.add("GreaterOrEqual", x, x))


def gather_nd(g: Expansion, x: Term, indices: Term) -> Term:
    places, batch = _contents(indices), g.attrs.get("batch_dims", 0)
    grid = np.indices(places.shape[:-1], sparse=True)
    return _gathered(g, x, [*grid[:batch], *np.moveaxis(places, -1, 0)])


def gather_elements(g: Expansion, x: Term, indices: Term) -> Term:
    places = _contents(indices)
    grid: list[Array] = list(np.indices(places.shape, sparse=True))
    grid[g.attrs["axis"]] = places
    return _gathered(g, x, grid)


def _gathered(g: Expansion, x: Term, places: list[Array]) -> Term:
    """x[*places], as one Gather along the first axes merged."""
    shape = [size for size in x.shape or () if isinstance(size, int)]
    if len(shape) != _rank(x):
        raise FormatError(f"the sizes of {x.name!r} must be fixed")
    sizes, rest = shape[: len(places)], shape[len(places) :]
    if any(((at < -size) | (at >= size)).any() for at, size in zip(places, sizes, strict=True)):
        raise FormatError(f"an index lies outside {x.name!r}")
    rows = np.asarray(np.ravel_multi_index(tuple(places), sizes, mode="wrap"))
    return g.add("Gather", g.add("Reshape", x, [-1, *rest]), rows)


def prelu(g: Expansion, x: Term, slope: Term) -> Term:
    return g.add("Add", g.add("Relu", x), g.add("Mul", g.add("Min", x, 0), slope))


def gemm(g: Expansion, a: Term, b: Term, c: Term | None = None) -> Term:
    """What remains is a Gemm without `alpha` and addend, or a MatMul for the other ranks that newer opsets allow."""

    def scaled(x: Term, factor: float) -> Any:
        if factor == 1:
            return x
        return g.add("Mul", x, factor) if x.data is None else x.data * factor

    if a.shape is None or (rank := len(a.shape)) == 2:
        y = g.add("Gemm", a, b, transA=g.attrs["transA"], transB=g.attrs["transB"])
    else:
        rows = (
            g.add("Transpose", a, perm=[*range(rank - 2), rank - 1, rank - 2]) if g.attrs["transA"] and rank > 1 else a
        )
        y = g.add("MatMul", rows, g.add("Transpose", b) if g.attrs["transB"] else b)
    y = scaled(y, g.attrs["alpha"])
    return g.add("Add", y, scaled(c, g.attrs["beta"])) if c else y


def global_pool(g: Expansion, x: Term) -> Term:
    return g.add("ReduceMax" if g.op == "GlobalMaxPool" else "ReduceMean", x, np.arange(2, _rank(x)))


def folded_statistics(attrs: Any, scale: Array, bias: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
    """The factors and offsets that a BatchNormalization comes to."""
    if attrs.get("training_mode") or scale.ndim != 1:
        raise FormatError("it cannot be saved in training mode, or with statistics for each pixel")
    factor = scale / np.sqrt(variance.astype(np.float64) + attrs["epsilon"])
    return factor.astype(np.float32), (bias - mean * factor).astype(np.float32)


def _per_channel(g: Expansion, x: Term, factors: Array, offsets: Array) -> Term:
    shape = (-1, *[1] * (_rank(x) - 2))
    return g.add("Add", g.add("Mul", x, factors.reshape(shape)), offsets.reshape(shape))


def batch_normalization(g: Expansion, x: Term, *statistics: Term) -> Term:
    return _per_channel(g, x, *folded_statistics(g.attrs, *map(_contents, statistics)))


def _standardised(g: Expansion, x: Term, first_axis: int) -> Term:
    axes = np.arange(first_axis % _rank(x), _rank(x))
    centred = g.add("Sub", x, g.add("ReduceMean", x, axes))
    variance = g.add("ReduceMean", g.add("Mul", centred, centred), axes)
    return g.add("Div", centred, g.add("Sqrt", g.add("Add", variance, g.attrs["epsilon"])))


def layer_normalization(g: Expansion, x: Term, scale: Term, bias: Term | None = None) -> Term:
    y = g.add("Mul", _standardised(g, x, g.attrs["axis"]), scale)
    return g.add("Add", y, bias) if bias else y


def instance_normalization(g: Expansion, x: Term, scale: Term, bias: Term) -> Term:
    return _per_channel(g, _standardised(g, x, 2), _contents(scale), _contents(bias))


def one_row(g: Expansion, *inputs: Term | None) -> Term:
    """A convolution, pool or LRN along one axis, as that of a picture of one row."""
    attrs = dict(g.attrs)
    for name, filler in {
        "kernel_shape": 1,
        "strides": 1,
        "dilations": 1,
        "output_shape": 1,
        "output_padding": 0,
    }.items():
        if attrs.get(name):
            attrs[name] = (filler, attrs[name][-1])
    if pads := attrs.get("pads"):
        attrs["pads"] = (0, pads[0], 0, pads[1])
    pictures = [
        g.add("Unsqueeze", term, [2]) if term.data is None else term.data[:, :, None]
        for term in filter(None, inputs[:2])
    ]
    return g.add("Squeeze", g.add(g.op, *pictures, *inputs[2:], **attrs), [2])


def by_groups(g: Expansion, x: Term, weight: Term, bias: Term | None = None) -> Term:
    """A Conv or ConvTranspose as one for each group."""
    count, pieces = g.attrs["group"], []
    for group, part in enumerate(np.split(_contents(weight), count)):
        depth = part.shape[1 if g.op == "Conv" else 0]
        channels = g.add("Slice", x, [group * depth], [(group + 1) * depth], [1])
        biases = [np.split(_contents(bias), count)[group]] if bias else []
        pieces.append(g.add(g.op, channels, part, *biases, **{**g.attrs, "group": 1}))
    return g.add("Concat", *pieces, axis=1)
