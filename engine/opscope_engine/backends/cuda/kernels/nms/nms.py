"""The ops NMSKeep and NonMaxSuppression."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.backends.cpu.op_settings import nms_settings
from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cuda.device import Grid
from opscope_engine.backends.cuda.kernels.nms import bit_mask
from opscope_engine.backends.cuda.kernels.nms.bit_mask import WORD, overlap_masks, rank_scores, scan_masks
from opscope_engine.backends.cuda.launching import ceiling, one_each, prepare
from opscope_engine.backends.cuda.memory import INT32, INT64, DeviceTensor, Inputs, empty, on_device, table
from opscope_engine.backends.cuda.registry import input_of, is_float32, kernel
from opscope_engine.backends.protocol import on_host
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.own_ops import OWN_DOMAIN
from opscope_engine.tensors import Array

MASK_BYTES = 64 << 20
"""A band's mask takes at most this, unless a single word of each set needs more: that is 8 bytes for each box."""

_MOST_LANES, _WORDS_FOR_A_LANE = 8, 2

Sweep: TypeAlias = Callable[[DeviceTensor, DeviceTensor, DeviceTensor], tuple[DeviceTensor, DeviceTensor]]
"""From `boxes`, `order` and `sets`, as the kernels take them, to `kept` and `sizes`."""


def _plan_sweep(count: int, most_boxes: int, rules: int, threshold: float, limit: int) -> Sweep:
    """For `count` sets of one box to `most_boxes`."""
    words = ceiling(most_boxes, WORD)
    band = min(words, max(1, MASK_BYTES // (count * words * WORD * 8)))
    scan_grid = Grid(count, WORD * min(_MOST_LANES, ceiling(words, _WORDS_FOR_A_LANE)), bit_mask.SCAN_SHARED_BYTES)
    launches = []
    for first in range(0, words, band):
        end = min(first + band, words)
        mask_grid = Grid(count * (end - first) * end, WORD, bit_mask.MASK_SHARED_BYTES)
        compare = prepare(overlap_masks, mask_grid, rules, limit, first, end, threshold)
        launches.append((compare, prepare(scan_masks, scan_grid, rules, limit, first, end, words)))

    def sweep(boxes: DeviceTensor, order: DeviceTensor, sets: DeviceTensor) -> tuple[DeviceTensor, DeviceTensor]:
        kept, sizes = empty((count, limit), INT32), empty((count,), INT32)
        masks, kept_bits = empty((count, band, words, WORD), INT64), empty((count, words), INT64)
        for compare, scan in launches:
            compare(masks, sizes, boxes, order, sets)
            scan(kept, sizes, kept_bits, masks, order, sets)
        return kept, sizes

    return sweep


@kernel("overlap_masks, scan_masks", "NMSKeep", domain=OWN_DOMAIN, when=is_float32)
def bind_nms_keep(call: Call, outputs: tuple[Value, ...]) -> Callable[[Inputs], Any]:
    (batch, count, _), limit = shape_of(call.inputs[0]), call.attrs["max_output"]
    if count == 0:
        return lambda inputs: (np.zeros((batch, limit), INT32), np.zeros(batch, INT32))
    sets = table([(0, item * count, count) for item in range(batch)])
    sweep = _plan_sweep(batch, count, bit_mask.MEGENGINE, call.attrs["iou_threshold"], limit)
    # These boxes come ranked, so no order is read. `nms_keep` passes its caller's array, which may change.
    return lambda inputs: sweep(on_device(inputs[0]), sets, sets)


@kernel("rank_scores, overlap_masks, scan_masks", "NonMaxSuppression", when=is_float32)
def bind_nms(call: Call, outputs: tuple[Value, ...]) -> Callable[[Inputs], Array]:
    """The size of the result depends on the data, so the host waits for it, and lays out its rows."""
    boxes, scores, (batch, classes, count) = input_of(call, 0), input_of(call, 1), shape_of(call.inputs[1])
    rules = bit_mask.ONNX_CENTRES if call.attrs["center_point_box"] else bit_mask.ONNX_CORNERS
    total, nothing = batch * classes * count, np.empty((0, 3), INT64)
    ranker = functools.lru_cache(1)(functools.partial(prepare, rank_scores, one_each(total), total, count))

    def run(inputs: Inputs) -> Array:
        limit, threshold, lowest = nms_settings(*[*map(on_host, inputs[2:]), None, None, None][:3])
        if total == 0 or limit == 0:
            return nothing
        order, counts = empty((total,), INT32), empty((batch * classes,), INT32)
        ranker(lowest)(order, counts, scores(inputs))
        rows = np.flatnonzero(counts.host())
        if rows.size == 0:
            return nothing
        ranked = counts.host()[rows]
        sets, most = table(np.stack([rows * count, rows // classes * count, ranked], axis=1)), int(ranked.max())
        kept, sizes = _plan_sweep(len(rows), most, rules, threshold, min(limit, most))(boxes(inputs), order, sets)
        chosen, places = np.nonzero(np.arange(kept.shape[1]) < sizes.host()[:, None])
        return np.stack([*divmod(rows[chosen], classes), kept.host()[chosen, places]], axis=1, dtype=INT64)

    return run
