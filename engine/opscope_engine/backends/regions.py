"""Where RoiAlign takes its samples."""

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.ops.call import Call
from opscope_engine.tensors import Array

_MOST_SAMPLES = 2**24
"""For one bin. A stray box would otherwise keep compiled code, which cannot be interrupted, busy for ever."""


def bins_of(call: Call, rois: Array) -> tuple[Array, Array, Array]:
    """For each roi its origin, the size of its bins, and the samples along a bin: each `[rois, 2]`, x before y."""
    centred, ratio = call.attrs.get("coordinate_transformation_mode") == "half_pixel", call.attrs["sampling_ratio"]
    corners = rois * rois.dtype.type(call.attrs["spatial_scale"]) - (0.5 if centred else 0)
    extents = corners[:, 2:] - corners[:, :2]
    counts = np.array([call.attrs["output_width"], call.attrs["output_height"]], rois.dtype)
    bins = (extents if centred else np.maximum(extents, 1)) / counts
    samples = np.full(bins.shape, float(ratio)) if ratio > 0 else np.maximum(np.ceil(bins), 0)
    strays = np.flatnonzero(~(np.maximum(samples, 1).prod(axis=1) <= _MOST_SAMPLES))
    if strays.size:
        raise InvalidError(f"roi {rois[strays[0]].tolist()} needs more than {_MOST_SAMPLES} samples for each bin")
    return corners[:, :2], bins, samples.astype(np.int64)
