"""3×3 convolutions by Winograd's method, which needs down to a quarter of the multiplications.

A patch of `(side + 2)²` input pixels is transformed into as many points. At each point, one matrix product mixes the
channels of many patches. The products are transformed back into `side²` output pixels. The rounding error is a few
millionths of the largest value in a patch, and whether this is used depends only on the shapes of one image.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from opscope_engine.backends.cpu.channels_last import aligned_empty, channels_last_order
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import entry_point, jit
from opscope_engine.backends.cpu.jit.pointers import (
    WORD,
    Address,
    Record,
    call_at,
    read,
    stack_space,
    words,
)
from opscope_engine.backends.cpu.kernels.conv.winograd_transforms import filter_transform, of_inputs, of_products
from opscope_engine.backends.cpu.kernels.matmul.epilogue import BARE, Epilogue, W, X, Y, finished, located, plan_program
from opscope_engine.backends.cpu.kernels.matmul.product import Product, product_job, tile_size
from opscope_engine.backends.cpu.kernels.movement.copying import relayer
from opscope_engine.backends.cpu.layouts import Ints, dense_strides
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.cpu.simd import vectors
from opscope_engine.backends.cpu.simd.vector_code import VECTOR_BYTES, tile_kind
from opscope_engine.ops.windows import Window
from opscope_engine.tensors import Array, DType

_ITEM = 4
_LINE = 64
_FEWEST_CHANNELS = 8
_FEWEST_PRODUCTS = 1 << 22
"""A smaller convolution has little time to gain, and keeps the smaller error of the direct method."""
_MOST_POINTS = 36
_HALFWAY_WORDS = _MOST_POINTS * 64 * _ITEM // WORD
"""Room for a patch of the widest tile."""

_BLOCK_BYTES = 128 << 10
"""Of the transformed patches that meet every panel of weights in turn."""
_FEWEST_PATCHES = 24
_LARGEST_WEIGHTS = 20 << 20
_CACHED_WEIGHTS = 1 << 20


def best_side(channels: int, filters: int, frame: Window) -> int:
    """The side of the output patch that is quickest by a rough count of cycles; 0 for the direct method."""
    if (frame.kernel, frame.strides, frame.dilations) != ((3, 3), (1, 1), (1, 1)):
        return 0
    if min(channels, filters) < _FEWEST_CHANNELS or 9 * channels * filters * math.prod(frame.output) < _FEWEST_PRODUCTS:
        return 0
    # Not the host's own lanes, so that a net takes the same method everywhere.
    lanes, (height, width) = 8, frame.output

    def cycles(rows: int, points: int, transforms: int) -> float:
        weights = points * channels * filters * _ITEM
        if points > 9 and weights > _LARGEST_WEIGHTS:
            return np.inf
        products = max(rows, 4) * points * channels * -(-filters // lanes) / 2
        fetching = weights / 8 if weights > _CACHED_WEIGHTS else 0
        return products + fetching + transforms * rows * points * (channels + filters) / lanes

    costs = {side: cycles(-(-height // side) * -(-width // side), (side + 2) ** 2, 5) for side in (2, 4)}
    costs[0] = 0.9 * cycles(height * width, 9, 0)
    return min(costs, key=costs.__getitem__)


def pack_filters(w: Array, dtype: DType, side: int) -> Array:
    """`[M, C, 3, 3]` as `[panel, point, C, width]`."""
    filters, channels = w.shape[:2]
    width, transform = tile_size(dtype, filters)[1], filter_transform(side).astype(dtype)
    packed = aligned_empty((-(-filters // width), side + 2, side + 2, channels, width), dtype)
    taps = np.zeros((3, 3, channels, width), dtype)
    for panel, first in zip(packed, range(0, filters, width), strict=True):
        own = w[first : first + width].transpose(2, 3, 1, 0)
        taps[..., : own.shape[-1]] = own
        # `einsum` and not a product from BLAS, whose bits may depend on its threads.
        np.einsum("qx,pxcm->pqcm", transform, np.einsum("py,yxcm->pxcm", transform, taps), out=panel)
    return packed


class _Image(NamedTuple):
    """Sizes in pixels, and where the first patch begins."""

    height: int
    width: int
    channels: int
    top: int
    left: int


class _Plan(NamedTuple):
    tasks: Address
    down: int
    across: int
    source: Address
    target: Address
    points: int
    point_step: int
    """From the transformed patches at one point to those at the next. In the scratch, their products follow."""
    scratch_step: int
    scratch_slot: int
    zeros: Address
    scatter: int
    gather: int
    panel_width: int
    finish: Address
    products: Address
    """Keeps alive the plans that the tasks point to."""


class _Task(NamedTuple):
    first_patch: int
    last_patch: int
    first_panel: int
    last_panel: int
    product: Address


class _Product(NamedTuple):
    entry: int
    tasks: int
    plan: Address


@jit
def _scatter(start: int, stop: int, points: int, record: int, arrays: int, kind: DType) -> None:
    """Transform the input patches from `start` to `stop`, into `points [point, patch, channel]`."""
    plan, (size, width, _) = read(_Plan, record, 0), vectors.measures(kind)
    image, line = read(_Image, plan.source, 0), width * _ITEM
    table, halfway = stack_space(record, _MOST_POINTS), stack_space(record, _HALFWAY_WORDS)
    pixel = image.channels * _ITEM
    for patch in range(start, stop):
        strip, place = divmod(patch, plan.across)
        top, left = strip % plan.down * (size - 2) + image.top, place * (size - 2) + image.left
        corner = words(arrays)[X] + ((strip // plan.down * image.height + top) * image.width + left) * pixel
        is_inside = (0 <= top <= image.height - size) & (0 <= left <= image.width - size)
        for index in range(0 if is_inside else size * size):
            column, row = index // size, index % size
            exists = (0 <= top + row < image.height) & (0 <= left + column < image.width)
            words(table)[index] = corner + (row * image.width + column) * pixel if exists else plan.zeros
        for step in range(0, pixel, line):
            channel = min(step, pixel - line)
            for column in range(size):
                if is_inside:
                    tile = of_inputs(vectors.load_spaced(kind, corner + column * pixel + channel, image.width * pixel))
                else:
                    tile = of_inputs(vectors.load(kind, channel, table + column * size * WORD))
                vectors.store_spaced(tile, halfway + column * line, size * line)
            target = points + (patch - start) * pixel + channel
            for row in range(size):
                tile = of_inputs(vectors.load_spaced(kind, halfway + row * size * line, line))
                vectors.store_spaced(tile, target + row * size * plan.point_step, plan.point_step)


@functools.cache
def _gatherer(side: int, width: int) -> Any:
    kind, outputs = (tile_kind(np.dtype(np.float32), rows, width) for rows in (side + 2, side))
    size, line = side + 2, width * _ITEM

    def gather(start: int, stop: int, products: int, record: int, arrays: int, panel: int) -> None:
        """Transform one panel's `products [patch, point, width]` into the result. Note it if any is not finite."""
        plan, halfway, targets = read(_Plan, record, 0), stack_space(record, _HALFWAY_WORDS), stack_space(record, side)
        image, finish, y = read(_Image, plan.target, 0), located(plan.finish, arrays), words(arrays)[Y]
        pixel, channel, columns = image.channels * _ITEM, panel * line, image.channels - panel * width
        for patch in range(start, stop):
            strip, place = divmod(patch, plan.across)
            top, left, own = strip % plan.down * side, place * side, products + (patch - start) * size * size * line
            for column in range(size):
                tile = of_products(vectors.load_spaced(kind, own + column * line, size * line))
                vectors.store_spaced(tile, halfway + column * line, size * line)
            live = min(side, image.width - left)
            for column in range(side):
                words(targets)[column] = min(column, live - 1) * pixel
            for row in range(min(side, image.height - top)):
                tile = of_products(vectors.load_spaced(kind, halfway + row * size * line, line))
                if not vectors.is_finite(tile):
                    words(words(arrays)[plan.scratch_slot])[0] = 1
                if live < side:
                    tile = vectors.shortened(tile, live)
                at = ((strip // plan.down * image.height + top + row) * image.width + left) * pixel + channel
                tile = finished(outputs, tile, finish, channel, at, targets, columns)
                if columns >= width:
                    vectors.store(tile, y + at, targets)
                else:
                    vectors.store_part(tile, y + at, targets, columns)

    gather.__qualname__ = f"gather_{side}_{width}"
    return entry_point(jit(gather), *[types.intp] * 6)


@jit
def _convolve(start: int, stop: int, worker: int, record: int, arrays: int, kind: DType) -> None:
    """The scratch begins with a line for the flag, and each worker's share with one that names the block it holds."""
    plan, operands = read(_Plan, record, 0), stack_space(record, 3)
    held = words(arrays)[plan.scratch_slot] + _LINE + worker * plan.scratch_step
    patches, products = held + _LINE, held + _LINE + plan.points * plan.point_step
    panel_step = plan.points * read(_Image, plan.source, 0).channels * plan.panel_width * _ITEM
    for index in range(start, stop):
        task = read(_Task, plan.tasks, index)
        product = read(_Product, task.product, 0)
        if words(held)[0] != task.last_patch:
            words(held)[0] = task.last_patch
            call_at(plan.scatter, (task.first_patch, task.last_patch, patches, record, arrays, 0))
        for panel in range(task.first_panel, task.last_panel):
            words(operands)[X], words(operands)[Y] = patches, products
            words(operands)[W] = words(arrays)[W] + panel * panel_step
            call_at(product.entry, (0, product.tasks, worker, product.plan, operands, 0))
            call_at(plan.gather, (task.first_patch, task.last_patch, products, record, arrays, panel))


def _block_edges(patches: int, patch_bytes: int, height: int, workers: int) -> Array:
    """Blocks are whole tiles of the product. Each has enough patches to make the weights worth reading."""
    tiles = -(-patches // height)
    blocks = max(patches // max(_BLOCK_BYTES // patch_bytes, _FEWEST_PATCHES), 1)
    if blocks >= workers:
        blocks -= blocks % workers
    return np.minimum(np.arange(blocks + 1) * tiles // blocks * height, patches)


def _product(dtype: DType, points: int, point_step: int, patches: int, channels: int, width: int) -> Record:
    """From a block of transformed patches and one panel of weights to `[patch, point, width]`."""
    items = np.outer(np.arange(points), [point_step, 1, width * _ITEM, 0])
    sources, offsets = np.arange(patches) * (channels * _ITEM), np.arange(channels) * _ITEM
    entry, tasks, plan = product_job(Product(dtype, items, sources, offsets, width, points * width * _ITEM), BARE, 1)
    return Record(_Product(entry, tasks, Record(plan)))


def plan_winograd(
    context: Context, dtype: DType, x_shape: Ints, filters: int, frame: Window, side: int, epilogue: Epilogue
) -> Callable[..., Array | None]:
    """A function of `x`, the packed filters and the epilogue's operands. It gives `None` if a sum is not finite."""
    (batch, channels, *spatial), shape = x_shape, (x_shape[0], filters, *frame.output)
    down, across = (-(-size // side) for size in frame.output)
    patches, points, (height, width) = batch * down * across, (side + 2) ** 2, tile_size(dtype, filters)
    panels, cycles = -(-filters // width), patches * points * channels * filters * 2 // VECTOR_BYTES
    workers = context.workers(cycles)
    edges = _block_edges(patches, points * channels * _ITEM, height, workers).tolist()
    blocks = list(itertools.pairwise(edges))
    most = max(last - first for first, last in blocks)
    # An odd number of lines, or the points of one patch would all compete for one set of the cache.
    point_step = (-(-most * channels * _ITEM // _LINE) | 1) * _LINE
    scratch_step = _LINE + points * (point_step + most * width * _ITEM)
    counts = {last - first for first, last in blocks}
    products = {count: _product(dtype, points, point_step, count, channels, width) for count in counts}
    cuts = range(panels + 1) if len(blocks) < 4 * workers and workers > 1 else (0, panels)
    tasks = [
        _Task(first, last, *part, products[last - first].address)
        for first, last in blocks
        for part in itertools.pairwise(cuts)
    ]
    kind, order = tile_kind(dtype, side + 2, 16 if channels >= 16 else _FEWEST_CHANNELS), channels_last_order(4)
    plan = _Plan(
        tasks=np.array(tasks, np.int64),
        down=down,
        across=across,
        source=Record(_Image(spatial[0], spatial[1], channels, -frame.begin[0], -frame.begin[1])),
        target=Record(_Image(frame.output[0], frame.output[1], filters, 0, 0)),
        points=points,
        point_step=point_step,
        scratch_step=scratch_step,
        scratch_slot=Y + 1 + epilogue.count,
        zeros=np.zeros(channels, dtype),
        scatter=job_entry(_scatter, kind),
        gather=_gatherer(side, width),
        panel_width=width,
        finish=epilogue.record,
        products=Record(list(products.values())),
    )
    launch = context.job(job_entry(_convolve, dtype), len(tasks), cycles, plan)
    finish, relay = plan_program(context, epilogue, shape), relayer(context, x_shape, dtype, order)
    allocate = context.allocator(shape, dtype, dense_strides(shape, order, _ITEM))
    allocate_scratch = context.allocator(((_LINE + workers * scratch_step) // WORD,), np.dtype(np.int64))

    def run(x: Array, w: Array, *operands: Array) -> Array | None:
        y, scratch = allocate(), allocate_scratch()
        scratch[0] = scratch[_LINE // WORD :: scratch_step // WORD] = 0
        launch(relay(x), w, y, *operands, scratch)
        if scratch[0]:
            return None
        finish(x, w, y, *operands)
        return y

    return run
