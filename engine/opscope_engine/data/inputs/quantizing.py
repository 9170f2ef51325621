"""Real numbers as the integers that a quantised input stores."""

import math

import numpy as np

from opscope_engine.data.inputs.settings import Assumptions, Settings
from opscope_engine.errors import FeedError
from opscope_engine.tensors import Array, DType, Quantization, TensorInfo


def is_quantizable(info: TensorInfo) -> bool:
    return info.dtype is not None and info.dtype.kind in "iu" and info.dtype.itemsize <= 4


def quantization_for(name: str, info: TensorInfo, settings: Settings) -> Quantization | None:
    """The user's, or else the input's own. Files state a scale of 0 where they mean none."""
    if settings.quantization is False:
        return None
    if settings.quantization is None:
        return (
            info.quantization if is_quantizable(info) and info.quantization and _is_sound(info.quantization) else None
        )
    if not is_quantizable(info):
        raise FeedError(f"input {name!r} is {info}, so it takes no quantisation")
    if not _is_sound(settings.quantization):
        raise FeedError(f"a quantisation needs a positive scale for each zero point, unlike {settings.quantization}")
    return settings.quantization


def quantized(real: Array, dtype: DType, quantization: Quantization, given: Settings, assumed: Assumptions) -> Array:
    if np.isnan(real).any():
        raise FeedError(f"it holds NaN, which {dtype.name} cannot")
    scale, zero_point = np.array(quantization.scale), np.array(quantization.zero_point)
    if len(scale) > 1:
        axis = quantization.axis or 0
        if not -real.ndim <= axis < real.ndim or real.shape[axis] != len(scale):
            raise FeedError(f"the quantisation has {len(scale)} scales, which is not the size of axis {axis}")
        along = [-1] + [1] * (real.ndim - 1 - axis % real.ndim)
        scale, zero_point = scale.reshape(along), zero_point.reshape(along)
        how = f"its {scale.size} scales along axis {axis}"
    else:
        scale, zero_point = scale[0], zero_point[0]
        how = f"scale {scale:.6g}, zero point {zero_point}"
    if given.quantization is None:
        assumed.append(("quantization", f"Quantised as the model states: {how}."))
    with np.errstate(over="ignore"):
        stored = np.rint(real.astype(np.float64) / scale) + zero_point
    clipped = np.clip(stored, np.iinfo(dtype).min, np.iinfo(dtype).max)
    # The end of a range such as -1..1 often lies one step outside.
    if outside := np.count_nonzero(np.abs(stored - clipped) > 1):
        assumed.append(("", f"{outside:,} of {real.size:,} values lie outside the quantised range, and are clipped."))
    return np.asarray(clipped).astype(dtype)


def _is_sound(quantization: Quantization) -> bool:
    scales = quantization.scale
    return len(scales) == len(quantization.zero_point) > 0 and all(0 < scale < math.inf for scale in scales)
