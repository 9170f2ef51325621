"""Between the scales in an op's attributes and the quantisation that a net states for its tensors."""

from collections.abc import Iterator, Mapping

import numpy as np

from opscope_engine.formats.paddle.kernels import kernel_alias
from opscope_engine.formats.paddle.program import Attr, Op
from opscope_engine.formats.paddle.renaming import tensors_in
from opscope_engine.ops.paddle.quantization import INT8_OUT
from opscope_engine.tensors import Array, Quantization

_UNPACKED_BY = {"conv2d": 0, "depthwise_conv2d": 0, "fc": 1, "mul": 1, "lookup_table": 1}
"""The ops whose weights the runtime unpacks, and the axis of their scales."""

_BITS = {np.dtype(np.int8): 8, np.dtype(np.int16): 16}
_SUFFIX = "_quant_scale"
_KINDS = ("post_weight_abs_max", "post_weight_channel_wise_abs_max")
_WEIGHT_SLOTS = {"Filter": 0, "W": 1, "Y": 1}


def _packable(op: Op, constants: Mapping[str, Array]) -> Iterator[tuple[str, int]]:
    """The integer weights that an op reads, each with the axis of its scales."""
    for name in tensors_in(op.inputs) if op.type in _UNPACKED_BY else ():
        # Files for a GPU read a copy of each weight.
        weight = name if name in constants else name.partition("/target_trans")[0]
        if weight in constants and constants[weight].dtype in _BITS and constants[weight].ndim:
            yield weight, min(_UNPACKED_BY[op.type], constants[weight].ndim - 1)


def packed_weights(op: Op, constants: Mapping[str, Array]) -> dict[str, Quantization]:
    """The weights for which the op has an attribute `NAME_quant_scale` that the runtime would use."""
    if op.value("quantization_type", "STRING", _KINDS[0]) not in _KINDS:
        return {}
    return {
        name: Quantization(scales, axis=axis)
        for name, axis in _packable(op, constants)
        if op.value("quantize_weight_bits", "INT") == _BITS[constants[name].dtype]
        and len(scales := op.value(name + _SUFFIX, "FLOATS", ())) == constants[name].shape[axis] > 0
    }


def scale_attribute(weight: str) -> str:
    return weight + _SUFFIX


def packing_attrs(op: Op, constants: Mapping[str, Array], waiting: dict[str, Quantization]) -> dict[str, Attr]:
    """The attributes that unpack those of `waiting` that this op can. They are taken out of it, as once is enough."""
    attrs: dict[str, Attr] = {}
    for name, axis in _packable(op, constants):
        array, bits = constants[name], Attr("INT", _BITS[constants[name].dtype])
        if name not in waiting or attrs.get("quantize_weight_bits", bits) != bits:
            continue
        scales, size = waiting[name].scale, array.shape[axis]
        if len(scales) == 1 or (len(scales) == size and (waiting[name].axis or 0) % array.ndim == axis):
            del waiting[name]
            attrs[name + _SUFFIX] = Attr("FLOATS", scales * (size // len(scales)))
            attrs |= {"quantize_weight_bits": bits, "quantization_type": Attr("STRING", _KINDS[1])}
    return attrs


def int8_tensors(op: Op, constants: Mapping[str, Array]) -> Iterator[tuple[str, Quantization]]:
    """What an op that computes on integers says of its weights and its result. This is for show: it uses its own."""
    alias = kernel_alias(op)
    if op.type.startswith("calib") and alias.endswith("_to_int8"):
        yield from ((name, Quantization(op.value("scale", "FLOAT", 1.0))) for name in tensors_in(op.outputs))
    if not op.value("enable_int8", "BOOLEAN"):
        return
    for slot, names in op.outputs.items():
        if alias in INT8_OUT and names and (scales := op.value(f"{slot}0_scale", "FLOATS")):
            yield names[0], Quantization(scales[0])
    for slot, axis in _WEIGHT_SLOTS.items():
        array = constants.get(name := next(iter(op.inputs.get(slot, ())), ""))
        if array is not None and array.dtype == np.int8 and (scales := op.value(f"{slot}0_scale", "FLOATS")):
            if len(scales) == 1:
                yield name, Quantization(scales)
            elif array.shape[axis : axis + 1] == (len(scales),):
                yield name, Quantization(scales, axis=axis)
