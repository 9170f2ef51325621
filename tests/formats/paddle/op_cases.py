"""One-op nets that the real runtime can run on x86. After a change here, record its outputs again."""

import numpy as np

from tests.formats.paddle.one_node import Case, fed, ints, weight

PICTURE, MATRIX, CUBE = fed(1, 4, 5, 6), fed(3, 4), fed(2, 3, 4)
POSITIVE, WIDE = fed(3, 4, low=0.1), fed(3, 4, low=-8, high=8)
WHOLE, DIVISORS = fed(3, 4, low=-9, high=9, dtype="int32"), fed(3, 4, low=1, high=5, dtype="int32")
TRUTHS = fed(3, 4, low=0, dtype="bool")
FILTER, BIAS = weight(3, 4, 3, 3), weight(3)
PER_CHANNEL = (weight(4), weight(4))
INT8 = {"low": -127, "high": 128, "dtype": "int8"}
# With larger weights, the sums of the x86 kernels saturate at 16 bits.
INT7 = {"low": -63, "high": 64, "dtype": "int8"}


def _boxes(*shape, scale=1):
    corners = weight(*shape, 2, low=0, high=0.4).drawn(1)
    return np.concatenate([corners, corners + weight(*shape, 2, low=0.2, high=0.6).drawn(2)], -1) * np.float32(scale)


def _recurrent(mode, gates, states):
    shapes = [shape for width in (3, 3, 4, 4) for shape in ((2 * gates, width), (2 * gates, 2))]
    weights = [weight(*shape) for shape in shapes] + [weight(2 * gates)] * 8
    sizes = {"hidden_size": 2, "input_size": 3, "num_layers": 2, "is_bidirec": True}
    # The x86 kernel leaves part of the final states unwritten.
    ends = {"outputs": 2 + bool(states[1]), "returned": 1}
    return Case("rnn", fed(5, 2, 3), *states, None, *weights, mode=mode, **ends, **sizes)


def _int8_conv(**attrs):
    scales = {"Input0_scale": [0.02], "Filter0_scale": [0.011, 0.004, 0.007], "Output0_scale": [0.05]}
    inputs = fed(1, 4, 5, 6, **INT8), weight(3, 4, 3, 3, **INT7), BIAS
    return Case("conv2d", *inputs, enable_int8=True, paddings=(1, 1), **scales, **attrs)


SCORES = fed(2, 3, 12, low=0, high=1)
_NMS = {"score_threshold": 0.2, "nms_top_k": 8}
_UNARY = "abs cos erf exp floor gelu hard_sigmoid hard_swish mish relu relu6 sigmoid silu sin softsign square tanh"
_OF_TWO = "add sub mul div max min"

CASES = {
    **{op: Case(op, WIDE) for op in _UNARY.split()},
    **{op: Case(op, POSITIVE) for op in ("log", "reciprocal", "rsqrt", "sqrt")},
    **{op: Case(op, MATRIX) for op in ("assign", "dropout", "elu", "log_softmax", "norm", "softplus", "shape")},
    **{op: Case(op, MATRIX) for op in ("fill_zeros_like", "leaky_relu", "thresholded_relu", "tril_triu")},
    "hard_swish_odd": Case("hard_swish", WIDE, threshold=5, scale=4, offset=2),
    "swish": Case("swish", MATRIX, beta=1.5),
    "pow": Case("pow", POSITIVE, factor=1.5),
    "clip": Case("clip", MATRIX, min=-1, max=0.5),
    "prelu": Case("prelu", PICTURE, weight(4)),
    "prelu_element": Case("prelu", PICTURE, weight(1, 4, 5, 6), mode="element"),
    "scale": Case("scale", MATRIX, scale=3, bias=2, bias_after_scale=False),
    "scale_int": Case("scale", WHOLE, scale=3, bias=2),
    "cast": Case("cast", WIDE, in_dtype=5, out_dtype=3),
    **{kind: Case(f"elementwise_{kind}", CUBE, fed(3), axis=1) for kind in _OF_TWO.split()},
    "add_to_lower_rank": Case("elementwise_add", fed(4), CUBE),
    "elementwise_pow": Case("elementwise_pow", POSITIVE, MATRIX),
    **{f"{kind}_int": Case(f"elementwise_{kind}", WHOLE, DIVISORS) for kind in ("div", "floordiv", "mod")},
    "add_relu": Case("fusion_elementwise_add_activation", CUBE, MATRIX, act_type="relu"),
    **{op: Case(op, WHOLE, DIVISORS) for op in ("equal", "not_equal", "less_than", "less_equal", "greater_equal")},
    "greater_than": Case("greater_than", MATRIX, fed(4)),
    **{op: Case(op, TRUTHS, TRUTHS) for op in ("logical_and", "logical_or", "logical_xor")},
    "where": Case("where", TRUTHS, MATRIX, MATRIX),
    "conv_uneven": Case("conv2d", PICTURE, FILTER, BIAS, paddings=(0, 1, 2, 1), strides=(2, 1), dilations=(1, 2)),
    "conv_same": Case("conv2d", PICTURE, FILTER, padding_algorithm="SAME", strides=(2, 2)),
    **{
        f"conv_{kind}": Case("conv2d", PICTURE, FILTER, BIAS, with_act=True, act_type=kind, fuse_brelu_threshold=2)
        for kind in ("relu6", "leaky_relu", "hard_swish")
    },
    "depthwise": Case("depthwise_conv2d", PICTURE, weight(4, 1, 3, 3), groups=4, paddings=(1, 1)),
    "conv_int8_to_float": _int8_conv(),
    "conv_int8_to_int8": _int8_conv(kernel_alias="int8_out", with_act=True, act_type="relu"),
    "calib_to_int8": Case("calib", fed(4, 16), kernel_alias="fp32_to_int8", scale=0.013),
    "calib_to_float": Case("calib", fed(3, 4, **INT8), kernel_alias="int8_to_fp32", scale=0.013),
    "deconv": Case("conv2d_transpose", PICTURE, weight(4, 2, 3, 3), weight(2), strides=(2, 2), paddings=(1, 0)),
    "deconv_sized": Case("conv2d_transpose", PICTURE, weight(4, 2, 3, 3), strides=(2, 2), output_size=(12, 13)),
    "deconv_same": Case("conv2d_transpose", PICTURE, weight(4, 2, 3, 3), strides=(2, 2), padding_algorithm="SAME"),
    "max_pool_ceil": Case("pool2d", PICTURE, ksize=(2, 3), strides=(2, 2), ceil_mode=True),
    **{
        f"mean_pool_{name}": Case("pool2d", PICTURE, pooling_type="avg", ksize=(3, 3), strides=(2, 2), **attrs)
        for name, attrs in {
            "exclusive": {"paddings": (1, 1)},
            "inclusive": {"paddings": (1, 1), "exclusive": False, "ceil_mode": True},
            "same": {"padding_algorithm": "SAME"},
        }.items()
    },
    "adaptive_pool": Case("pool2d", PICTURE, pooling_type="avg", ksize=(3, 4), adaptive=True),
    "fc": Case("fc", CUBE, weight(4, 5), weight(5), in_num_col_dims=2, activation_type="relu"),
    "fc_int8": Case(
        "fc", fed(3, 4, **INT8), weight(4, 3, **INT7), enable_int8=True, Input0_scale=[0.02], W0_scale=[0.01] * 3
    ),
    "mul_matrices": Case("mul", CUBE, weight(12, 5)),
    "matmul": Case("matmul", CUBE, fed(2, 5, 4), transpose_Y=True, alpha=0.5),
    "matmul_v2": Case("matmul_v2", CUBE, fed(2, 3, 5), trans_x=True),
    "batch_norm": Case("batch_norm", PICTURE, *PER_CHANNEL, weight(4), weight(4, low=0.1)),
    "layer_norm": Case("layer_norm", CUBE, weight(12), weight(12)),
    "instance_norm": Case("instance_norm", PICTURE, *PER_CHANNEL),
    "group_norm": Case("group_norm", PICTURE, *PER_CHANNEL, groups=2),
    "p_norm": Case("p_norm", CUBE, axis=1, keepdim=True),
    "softmax": Case("softmax", CUBE, axis=1),
    **{f"reduce_{kind}": Case(f"reduce_{kind}", CUBE, dim=[-1]) for kind in ("sum", "mean", "max", "min", "prod")},
    "reduce_everything": Case("reduce_sum", CUBE, dim=[0], reduce_all=True),
    "reduce_any": Case("reduce_any", TRUTHS, dim=[0], keep_dim=True),
    "arg_max": Case("arg_max", CUBE, axis=1, dtype=2),
    "arg_max_of_vector": Case("arg_max", fed(5), axis=0),
    "squeeze_to_nothing": Case("squeeze2", fed(1), axes=[0]),
    "product_of_vectors": Case("matmul_v2", fed(3), fed(3)),
    "top_k": Case("top_k_v2", CUBE, k=2, axis=1, outputs=2),
    "argsort": Case("argsort", CUBE, descending=True, outputs=2),
    "cumsum": Case("cumsum", CUBE, axis=1),
    "reshape_listed": Case("reshape2", CUBE, None, ints(0), ints(-1), ints(2)),
    "flatten": Case("flatten_contiguous_range", PICTURE, start_axis=1, stop_axis=2),
    "squeeze": Case("squeeze2", fed(1, 3, 1), axes=[-1]),
    "unsqueeze": Case("unsqueeze2", MATRIX, axes=[1, 0]),
    "transpose": Case("transpose2", CUBE, axis=[2, 0, 1]),
    "concat_int": Case("concat", WHOLE, DIVISORS, axis=-1),
    "stack": Case("stack", MATRIX, MATRIX, axis=1),
    "unstack": Case("unstack", CUBE, axis=0, num=2, outputs=2),
    "split_evenly": Case("split", CUBE, axis=2, num=2, outputs=2),
    "split_with_rest": Case("split", CUBE, axis=2, sections=[1, -1], outputs=2),
    "expand": Case("expand", MATRIX, expand_times=[2, 1]),
    "expand_v2": Case("expand_v2", fed(3, 1), shape=[2, -1, 4]),
    "tile": Case("tile", MATRIX, repeat_times=[2]),
    "meshgrid": Case("meshgrid", fed(2), fed(3), outputs=2),
    "pad": Case("pad", MATRIX, paddings=[1, 0, 2, 3], pad_value=7),
    **{f"pad2d_{mode}": Case("pad2d", PICTURE, paddings=[1, 0, 2, 3], mode=mode) for mode in ("reflect", "edge")},
    "pad3d": Case("pad3d", fed(1, 1, 2, 3, 4), paddings=[1, 2, 0, 1, 1, 0], mode="replicate"),
    "flip": Case("flip", CUBE, axis=[0, 2]),
    "roll": Case("roll", CUBE, axis=[1, 2], shifts=[1, -1]),
    "shuffle_channel": Case("shuffle_channel", fed(1, 6, 2, 2), group=2),
    "pixel_shuffle": Case("pixel_shuffle", fed(1, 8, 2, 3), upscale_factor=2),
    "slice": Case("slice", CUBE, axes=[1, 2], starts=[1, -3], ends=[2, 99], decrease_axis=[1], infer_flags=[1, 1]),
    "slice_of_one": Case("slice", fed(4), axes=[0], starts=[2], ends=[3], decrease_axis=[0], infer_flags=[1]),
    "slice_listed": Case("slice", CUBE, None, None, None, ints(3), axes=[2], starts=[1], ends=[-1], infer_flags=[-1]),
    "strided_slice": Case("strided_slice", CUBE, axes=[2], starts=[0], ends=[4], strides=[2], infer_flags=[1]),
    "gather": Case("gather", CUBE, ints(2, 0), axis=1),
    "gather_nd": Case("gather_nd", CUBE, ints([1, 2], [0, 1])),
    "index_select": Case("index_select", CUBE, np.array([3, 1]), dim=2),
    "lookup_table": Case("lookup_table", weight(4, 3), fed(6, 1, low=0, high=4, dtype="int64")),
    "lookup_padded": Case("lookup_table_v2", weight(4, 3), fed(2, 5, low=0, high=4, dtype="int64"), padding_idx=2),
    "where_index": Case("where_index", TRUTHS),
    "one_hot": Case("one_hot_v2", DIVISORS, depth=5),
    "fill_constant": Case("fill_constant", None, fed(2, low=1, high=4, dtype="int32"), value=3, dtype=3),
    "fill_any_like": Case("fill_any_like", MATRIX, value=1.5, dtype=5),
    "fill_batch": Case("fill_constant_batch_size_like", MATRIX, shape=[-1, 2], value=4),
    "assign_value": Case("assign_value", shape=[2, 1], dtype=2, int32_values=[4, 5]),
    "range": Case("range", fed(1, high=-1), fed(1, low=3, high=4), weight(1, low=0.5)),
    **{
        f"{op}_{name}": Case(op, fed(1, 2, 4, 5), **attrs)
        for op in ("nearest_interp", "bilinear_interp", "nearest_interp_v2", "bilinear_interp_v2")
        for name, attrs in {
            "corners": {"out_h": 7, "out_w": 8, "align_corners": True},
            "centres": {"out_h": 3, "out_w": 9, "align_mode": 0},
            "scaled": {"scale": [1.5, 2.5] if op.endswith("v2") else 1.5},
        }.items()
    },
    "nearest_by_its_scale": Case("nearest_interp_v2", fed(1, 1, 15, 15), scale=(0.25, 0.25)),
    "nearest_beside_a_tie": Case("nearest_interp_v2", fed(1, 1, 26, 26), out_h=22, out_w=22),
    "nearest_sized": Case("nearest_interp_v2", fed(1, 1, 26, 26), fed(2, low=22, high=23, dtype="int32")),
    **{
        f"mean_pool_counting_{name}": Case(
            "pool2d", PICTURE, pooling_type="avg", ksize=(3, 3), exclusive=False, **attrs
        )
        for name, attrs in {
            "uneven": {"paddings": (0, 1, 0, 2)},
            "rounded_up": {"paddings": (2, 0, 1, 0), "strides": (3, 3), "ceil_mode": True},
            "same": {"padding_algorithm": "SAME", "strides": (2, 2)},
        }.items()
    },
    "interp_sized": Case("bilinear_interp_v2", PICTURE, fed(2, low=3, high=9, dtype="int32"), align_mode=0),
    "grid_sampler": Case("grid_sampler", PICTURE, fed(1, 3, 3, 2, low=-1, high=1)),
    "lstm": _recurrent("LSTM", 4, (fed(4, 2, 2), fed(4, 2, 2))),
    "gru": _recurrent("GRU", 3, (fed(4, 2, 2), None)),
    **{
        f"prior_box_{order}": Case(
            "prior_box",
            fed(1, 1, 2, 3),
            fed(1, 1, 20, 36),
            min_sizes=[4, 9.5],
            max_sizes=[8, 16],
            aspect_ratios=[1, 2],
            flip=True,
            clip=order,
            min_max_aspect_ratios_order=order,
        )
        for order in (0, 1)
    },
    "density_prior_box": Case(
        "density_prior_box",
        fed(1, 1, 2, 3),
        fed(1, 1, 22, 36),
        fixed_sizes=[6, 20],
        fixed_ratios=[1, 2],
        densities=[2, 1],
    ),
    "box_decode": Case("box_coder", _boxes(3, scale=9), CUBE, weight(3, 4), box_normalized=False),
    "box_decode_by_row": Case("box_coder", _boxes(2), CUBE, axis=1, variance=[0.1, 0.1, 0.2, 0.2]),
    "box_encode": Case("box_coder", _boxes(2), MATRIX, weight(2, 4, low=0.1), code_type="encode_center_size"),
    "yolo_box": Case(
        "yolo_box",
        fed(1, 14, 2, 3),
        ints([60, 90]),
        anchors=[10, 13, 30, 16],
        class_num=2,
        conf_thresh=0.4,
        scale_x_y=1.1,
    ),
    "nms": Case("multiclass_nms", _boxes(2, 12), SCORES, keep_top_k=4, **_NMS),
    "nms_of_nothing": Case("multiclass_nms", _boxes(2, 12), SCORES, score_threshold=2),
    "nms2_in_pixels": Case("multiclass_nms2", _boxes(2, 12, scale=9), SCORES, normalized=False, **_NMS),
    "nms3_adaptive": Case("multiclass_nms3", _boxes(2, 12), SCORES, nms_threshold=0.7, nms_eta=0.8, outputs=3, **_NMS),
    "nms3_of_regions": Case(
        "multiclass_nms3", _boxes(12, 3), fed(12, 3, low=0), ints(5, 7), background_label=-1, keep_top_k=5, outputs=3
    ),
    **{
        f"matrix_nms_{gaussian}": Case(
            "matrix_nms",
            _boxes(2, 12),
            SCORES,
            use_gaussian=gaussian,
            post_threshold=0.3,
            keep_top_k=9,
            outputs=3,
            **_NMS,
        )
        for gaussian in (0, 1)
    },
}
