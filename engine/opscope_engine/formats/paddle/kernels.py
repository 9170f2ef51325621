"""The kernel that each op names, and the one to give a new node. The runtime aborts on one that it lacks."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.paddle.program import KERNEL, Op
from opscope_engine.ops.paddle import OPS
from opscope_engine.ops.paddle.quantization import INT8_OUT, KERNEL_ALIAS
from opscope_engine.tensors import DType

_HOST, _X86, _ARM = 1, 2, 4
_FLOAT, _INT8, _INT32, _ANY_PRECISION, _FLOAT16, _INT64 = 1, 2, 3, 4, 5, 7
_NCHW, _ANY_LAYOUT = 1, 2

_ON_HOST = {
    (_ANY_PRECISION, _ANY_LAYOUT): """assign expand feed fetch flatten flatten2 flatten_contiguous_range gather_nd
        logical_and logical_not logical_or logical_xor one_hot_v2 reshape reshape2 shape squeeze squeeze2 unsqueeze
        unsqueeze2 where where_index""",
    (_ANY_PRECISION, _NCHW): """arg_max assign_value cast fill_any_like fill_constant fill_constant_batch_size_like
        fill_zeros_like flip index_select reverse share_data tril_triu""",
    (_FLOAT, _ANY_LAYOUT): """argsort cumsum equal expand_as expand_v2 greater_equal greater_than less_equal less_than
        meshgrid not_equal pad range roll stack unstack""",
    (_FLOAT, _NCHW): """abs box_coder ceil cos density_prior_box elu exp floor gather hard_sigmoid log
        log_softmax matrix_nms multiclass_nms multiclass_nms2 multiclass_nms3 norm p_norm pad2d pad3d pixel_shuffle
        prelu prior_box reciprocal reduce_all reduce_any relu_clipped shuffle_channel silu sin softplus split
        strided_slice swish thresholded_relu tile top_k top_k_v2 unbind yolo_box""",
}
_HOST_PLACES = {op: place for place, ops in _ON_HOST.items() for op in ops.split()}
_ONLY_ON_ARM = ("affine_channel", "depthwise_conv2d_transpose", "lrn", "mean", "negative", "sign", "sum")
_ANY_PRECISION_ON_ARM = ("concat", "lookup_table", "lookup_table_v2", "transpose", "transpose2")

_NOWHERE = ("acos", "arg_min", "asin", "atan", "bmm", "expand_as_v2", "fusion_elementwise_pow_activation", "tan")

# The aliases of an op's kernels for float32, int32 and int64, as release 2.13 registers them, or "" where it has none.
# An op that is not listed, by its name or its family's, has one kernel for all.
_TYPED, _UNTYPED = ("def", "int32", "int64"), ("def", "def", "def")
_ALIASES = {
    **dict.fromkeys(("concat", "elementwise", "reduce", "scale", "slice", "split", "transpose", "transpose2"), _TYPED),
    **dict.fromkeys(("equal", "not_equal", "less_than", "less_equal", "pad", "range"), _TYPED),
    **dict.fromkeys(("expand_v2", "greater_equal", "greater_than", "strided_slice"), ("def", "def_int32", "def_int64")),
    **dict.fromkeys(("cumsum", "meshgrid"), ("float32", "int32", "int64")),
    **dict.fromkeys(("arg_max", "index_select"), ("fp32", "int32", "int64")),
    "argsort": ("argsort_fp32", "argsort_int32", "argsort_int64"),
    **dict.fromkeys(_NOWHERE, ("", "", "")),
    "elementwise_mod": ("", "int32", "int64"),
    "expand_as": ("def", "", "int64"),
    "flip": ("flip_fp32", "", "flip_i64"),
    "reduce_mean": ("def", "", ""),
    "reverse": ("fp32", "int32", ""),
    "stack": ("def", "int32_def", "int64_def"),
    "sum": ("sum_fp32", "sum_i32", "sum_i64"),
    "tile": ("def_float", "def_int32", "def_int64"),
    "tril_triu": ("float32",) * 3,
    "unbind": ("def", "", "def_int64"),
    "unstack": ("def", "unstack_int32", ""),
}
_ARM_ALIASES = {
    **dict.fromkeys(_ANY_PRECISION_ON_ARM, ("def",) * 3),
    **dict.fromkeys(("elementwise_max", "elementwise_min", "reduce_mean"), ("def", "", "")),
    "elementwise_div": ("def", "def", "def"),
    "elementwise_floordiv": ("", "def", "int64"),
    "elementwise_mod": ("", "int32_mod", "int64"),
    "elementwise_pow": ("def", "def", ""),
    "reduce_max": ("def", "i32", "i64"),
    "reduce_min": ("def", "", "def_int64"),
    "reduce_prod": ("def", "int32", "reduce_prod_i64"),
    "reduce_sum": ("def", "def_int32", "def_int64"),
    "softsign": ("", "", ""),
    "slice": ("def", "int32_slice", "def_int64"),
}


def is_for_arm(kernel: str) -> bool:
    return kernel.split("/")[2:3] == [str(_ARM)]


def is_accelerated(kernel: str) -> bool:
    """Whether it works in float16 or on another device, so that its tensors fit only kernels of its own kind."""
    target, precision = [*kernel.split("/")[2:], "", ""][:2]
    return precision == str(_FLOAT16) or target not in ("", *map(str, (_HOST, _X86, _ARM)))


def kernel_alias(op: Op) -> str:
    return (*op.value(KERNEL, "STRING", "").split("/"), "")[1]


def decides_result(op: str, alias: object) -> bool:
    """Whether a node has to show the alias of its kernel."""
    declared = OPS.declarations[op].attributes.get(KERNEL_ALIAS) if op in OPS.declarations else None
    return bool(declared and isinstance(alias, str) and alias and (declared.required or alias in INT8_OUT))


def with_alias(kernel: str, alias: str) -> str:
    op, _, *place = [*kernel.split("/"), ""][:5]
    return "/".join([op, alias, *place])


def kernel_for(op: str, dtypes: Sequence[DType | None], for_arm: bool, alias: str | None = None) -> str:
    """`dtypes` are those of the node's inputs, and `alias` is the one that the node asks for."""
    first, second = (dtype.name if dtype is not None else "" for dtype in [*dtypes, None, None][:2])
    if op in _HOST_PLACES:
        target, (precision, layout) = _HOST, _HOST_PLACES[op]
    else:
        target, layout = _ARM if for_arm or op in _ONLY_ON_ARM else _X86, _NCHW
        precision = _ANY_PRECISION if target == _ARM and op in _ANY_PRECISION_ON_ARM else _FLOAT
    if (first == second == np.dtype(np.int8).name and precision == _FLOAT) or "int8" in (alias or ""):
        precision = _INT8
        if op.endswith(("conv2d", "conv2d_transpose", "fc")):
            alias = "int8_out" if alias in INT8_OUT else "fp32_out"
            alias = alias.replace("_", "") if op == "fc" and target == _ARM else alias
    if target == _ARM and op in ("elementwise_div", "elementwise_pow"):
        precision = {"int32": _INT32, "int64": _INT64}.get(first, precision)
    if not (alias := alias or _alias(op, first, second, target)):
        raise FormatError(f"Paddle-Lite 2.13 has no kernel of it for {first} on {'ARM' if for_arm else 'x86'}")
    return f"{op}/{alias}/{target}/{precision}/{layout}"


def _alias(op: str, first: str, second: str, target: int) -> str:
    if op == "gather":
        return f"{second}int32"
    if op.startswith("lookup_table") and second == "int32":
        return "float_int32"
    if op == "one_hot_v2" and first == "int32":
        return "one_hot_v2_int32"
    if op in ("expand_v2", "tile") and first == "bool":
        return "def_bool"
    family = op.partition("_")[0] if op.startswith(("elementwise_", "reduce_")) else op
    if op in ("reduce_all", "reduce_any"):
        return "def"
    aliases = (_ARM_ALIASES.get(op) if target == _ARM else None) or _ALIASES.get(op) or _ALIASES.get(family, _UNTYPED)
    if first == "bool" and aliases != _UNTYPED:
        return ""
    return aliases[{"int32": 1, "int64": 2}.get(first, 0)]
