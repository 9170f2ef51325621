"""Greedy NMS by a bit mask of overlaps, for many sets of boxes at once. Its arithmetic is the CPU's, bit for bit.

Boxes are known by their rank, and go in words of 64. For a band of words at a time, `overlap_masks` notes which
earlier boxes would suppress each box, and `scan_masks` decides. So the mask never covers all pairs at once.
`sets` is `[set, (its row of `order`, its first box, how many are ranked)]`.
"""

from typing import TypeAlias

import numpy as np
from numba import cuda

from opscope_engine.backends.cuda.jit.dialect import (
    HALF,
    INFINITY,
    NAN,
    VECTOR_ALIGNMENT,
    ZERO,
    add,
    device_function,
    divide,
    multiply,
    split,
    subtract,
    typed,
)
from opscope_engine.backends.cuda.jit.signatures import Floats, Ints, Longs, device_kernel
from opscope_engine.backends.cuda.memory import FLOAT32, INT64

Box: TypeAlias = tuple[np.float32, np.float32, np.float32, np.float32]

WORD = 64
MASK_SHARED_BYTES, SCAN_SHARED_BYTES = 4 * 4 * WORD, 8 * (2 * WORD + 1)

# Whose rules hold. MegEngine's boxes come ranked, and it compares by a product where ONNX divides.
MEGENGINE, ONNX_CORNERS, ONNX_CENTRES = range(3)


@device_kernel
def rank_scores(order: Ints, counts: Ints, scores: Floats, total: int, boxes: int, lowest: float) -> None:
    """For each row of `scores`, the boxes that score at least `lowest`: best first, and then by index."""
    index = cuda.grid(1)
    if index >= total:
        return
    row, box = split(index, boxes)
    own, start = scores[index], index - box
    if own >= lowest:
        rank = 0
        for other in range(boxes):
            score = scores[start + other]
            rank += int((score > own) | ((score == own) & (other < box)))
        order[start + rank] = box
    if box == 0:
        count = 0
        for other in range(boxes):
            count += int(scores[start + other] >= lowest)
        counts[row] = count


@device_function
def _corners(boxes: Floats, box: int, rules: int) -> Box:
    """A box with a NaN or Inf becomes all NaN, and so overlaps nothing."""
    x0, y0, x1, y1 = boxes[4 * box], boxes[4 * box + 1], boxes[4 * box + 2], boxes[4 * box + 3]
    if rules == ONNX_CENTRES:
        across, down = multiply(x1, HALF), multiply(y1, HALF)
        x0, y0, x1, y1 = subtract(x0, across), subtract(y0, down), add(x0, across), add(y0, down)
    if not (abs(x0) < INFINITY and abs(y0) < INFINITY and abs(x1) < INFINITY and abs(y1) < INFINITY):
        return NAN, NAN, NAN, NAN
    if rules == ONNX_CORNERS:
        return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
    return x0, y0, x1, y1


@device_function
def _area(box: Box) -> np.float32:
    return multiply(subtract(box[2], box[0]), subtract(box[3], box[1]))


@device_function
def _suppresses(a: Box, b: Box, rules: int, threshold: float) -> bool:
    width, height = subtract(min(a[2], b[2]), max(a[0], b[0])), subtract(min(a[3], b[3]), max(a[1], b[1]))
    shared = multiply(max(width, ZERO), max(height, ZERO))
    union = subtract(add(_area(a), _area(b)), shared)
    if rules == MEGENGINE:
        return shared > multiply(union, threshold)
    return shared > ZERO and divide(shared, union) > threshold


@device_function
def _box_at(order: Ints, start: int, rank: int, rules: int) -> int:
    return rank if rules == MEGENGINE else order[start + rank]


@device_kernel
def overlap_masks(
    masks: Longs,
    sizes: Ints,
    boxes: Floats,
    order: Ints,
    sets: Ints,
    rules: int,
    limit: int,
    first: int,
    end: int,
    threshold: float,
) -> None:
    """A block compares two words. Bit `i` of `masks[set, word − first, earlier word, j]` is: `i` suppresses `j`."""
    earlier_boxes = typed(cuda.shared.array(0, FLOAT32, alignment=VECTOR_ALIGNMENT), np.float32)
    thread = cuda.threadIdx.x
    rest, earlier = split(cuda.blockIdx.x, end)
    own_set, word = split(rest, end - first)
    word += first
    start, first_box, count = sets[3 * own_set], sets[3 * own_set + 1], sets[3 * own_set + 2]
    if earlier > word or word * WORD >= count or (first > 0 and sizes[own_set] == limit):
        return
    if earlier * WORD + thread < count:
        box = _corners(boxes, first_box + _box_at(order, start, earlier * WORD + thread, rules), rules)
        for side in range(4):
            earlier_boxes[4 * thread + side] = box[side]
    cuda.syncthreads()
    if word * WORD + thread < count:
        box = _corners(boxes, first_box + _box_at(order, start, word * WORD + thread, rules), rules)
        mask = 0
        for bit in range(thread if earlier == word else WORD):
            at = 4 * bit
            other = earlier_boxes[at], earlier_boxes[at + 1], earlier_boxes[at + 2], earlier_boxes[at + 3]
            if _suppresses(other, box, rules, threshold):
                mask |= 1 << bit
        masks[cuda.grid(1)] = mask


@device_kernel
def scan_masks(
    kept: Ints,
    sizes: Ints,
    kept_bits: Longs,
    masks: Longs,
    order: Ints,
    sets: Ints,
    rules: int,
    limit: int,
    first: int,
    end: int,
    words: int,
) -> None:
    """A block decides the band of one set, word by word. `kept_bits [set, word]` and `sizes` carry over to the next.

    After the last band, the tail of `kept [set, limit]` repeats its last box. No set is empty.
    """
    # For each box of the word: its mask within the word, and whether an earlier word removes it. Then the size.
    notes = typed(cuda.shared.array(0, INT64), np.int64)
    thread, own_set = cuda.threadIdx.x, cuda.blockIdx.x
    place, lane, lanes = thread & (WORD - 1), thread >> 6, cuda.blockDim.x >> 6
    start, count = sets[3 * own_set], sets[3 * own_set + 2]
    size = np.int64(sizes[own_set] if first > 0 else 0)
    word = np.int64(first)
    while word < end and word * WORD < count and size < limit:
        own_masks = (own_set * (end - first) + word - first) * end * WORD + place
        is_box = word * WORD + place < count
        if lane == 0:
            notes[place] = masks[own_masks + word * WORD] if is_box else 0
            notes[WORD + place] = 0 if is_box else 1
        hits = 0
        for earlier in range(lane, word if is_box else 0, lanes):
            hits |= masks[own_masks + earlier * WORD] & kept_bits[own_set * words + earlier]
        cuda.syncthreads()
        if hits != 0:
            notes[WORD + place] = 1
        cuda.syncthreads()
        if thread == 0:
            bits = np.int64(0)
            for bit in range(WORD):
                bits |= np.int64((notes[bit] & bits) | notes[WORD + bit] == 0) << bit
            kept_bits[own_set * words + word] = bits
            notes[2 * WORD] = bits
        cuda.syncthreads()
        bits = notes[2 * WORD]
        position = size + _ones(bits & ~(np.int64(-1) << place))
        if lane == 0 and (bits >> place) & 1 and position < limit:
            kept[own_set * limit + position] = _box_at(order, start, word * WORD + place, rules)
        size = min(size + _ones(bits), np.int64(limit))
        word += 1
    cuda.syncthreads()
    if thread == 0:
        sizes[own_set] = size
    if end == words:
        for spare in range(size + thread, limit, cuda.blockDim.x):
            kept[own_set * limit + spare] = kept[own_set * limit + size - 1]


@device_function
def _ones(bits: np.int64) -> np.int64:
    return np.int64(cuda.popc(np.uint64(bits)))
