"""The attributes that mean nothing to a run. A node does not show them, but keeps them for its writer."""

import re

from opscope_engine.formats.paddle.program import KERNEL, Attr

_NAMES = """
    op_callstack op_device op_namescope op_role op_role_var name is_test trainable_statistics use_global_stats
    use_cudnn use_mkldnn use_onednn use_quantizer use_xpu use_addto mkldnn_data_type exhaustive_search
    workspace_size_MB force_fp32_output Scale_in Scale_in_eltwise Scale_out Scale_weights Scale_w Scale_x
    Scale_y Scale_data Shift_data scale_x scale_y scale_out x_data_format y_data_format force_cpu place_type
    inplace fuse_alpha fuse_beta fuse_brelu_threshold fuse_relu fuse_sigmoid fuse_tanh fuse_swish fuse_abs
    with_quant_attr out_threshold skip_quant bit_length activation_bits weight_bits quant_axis round_type
    max_range enable_int8 quantization_type quantize_weight_bits input_scale weight_scale output_scale
    support_int8 seed fix_seed is_sparse is_distributed remote_prefetch trainer_id grad_inplace epmap
    table_names height_sections entry entry_config table_class slot in_dtype str_value out_d prior_num stable
"""
_ALWAYS = {*_NAMES.split(), KERNEL}

_NEUTRAL = {
    "fuse_activation": "",
    "fuse_brelu": 0,
    "fuse_relu_before_depthwise_conv": 0,
    "fuse_residual_connection": 0,
    "fuse_with_relu": 0,
    "head_number": 1,
    "iou_aware": 0,
    **{f"fused_{change}_{slot}": () for change in ("reshape", "transpose") for slot in ("X", "Y", "Out")},
}
"""These would change the result, but for these values."""

_CONVERTS_PIXELS = 1

_BY_OP = {
    # It inherits these from the product that it was fused from.
    "fc": ("x_num_col_dims", "y_num_col_dims", "trans_x", "trans_y", "transpose_X", "transpose_Y"),
    "mul": ("trans_x", "trans_y", "transpose_X", "transpose_Y"),
    "softmax": ("data_format",),
    "transpose": ("data_format",),
    "transpose2": ("data_format",),
    "yolo_box": ("iou_aware_factor",),
    "group_norm": ("channels",),
    "gather": ("overwrite",),
}

_OBSERVED_RANGE = re.compile(r"\w+\d+_(scale|threshold)|(Input|Out)_?\w*_scale")
"""What quantisation has noted of a slot. An op that computes with it declares it."""


def is_bookkeeping(op: str, name: str, attr: Attr) -> bool:
    """For an attribute that the op does not declare."""
    if name == "process_type":
        return bool(attr.value != _CONVERTS_PIXELS)
    if name.endswith("_fp16"):
        # It has the runtime narrow that weight when it loads it.
        return attr == Attr("STRING", "fp16")
    if name in _NEUTRAL:
        return bool(attr.value == _NEUTRAL[name])
    return name in _ALWAYS or name in _BY_OP.get(op, ()) or _OBSERVED_RANGE.fullmatch(name) is not None
