"""How the weights of an integer product, and its numbers for each channel, lie in memory."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from opscope_engine.backends.cpu.channels_last import aligned_empty
from opscope_engine.backends.cpu.simd.fixed_vectors import LARGEST_PAIR, WIDTHS
from opscope_engine.ops.fixed.rescale import Rescale
from opscope_engine.tensors import Array, DType

QUAD_HEADER = 2
"""A block of quads begins with this many rows of int32: each filter's centred sum, and its zero point."""

_SAMPLED_BLOCKS = 8


class Packed(NamedTuple):
    blocks: Array
    repeats: Array
    """Block `b` ends with a second part of the terms `repeats[repeats[b] : repeats[b + 1]]`."""


@dataclass(frozen=True)
class Layout:
    """How filters `[filters, kernel height, kernel width, per_group]` are cut into blocks and terms."""

    filters: int
    kernel: tuple[int, ...]
    per_group: int
    groups: int
    adjacent: bool
    """Whether a row of a window is one run in memory."""
    quads: bool = False
    """Whether a term is four bytes as they are stored. Otherwise it is two int16, less their zero points."""

    @property
    def depthwise(self) -> bool:
        return self.per_group == 1 and self.groups == self.filters > 1

    @property
    def sections(self) -> int:
        """Runs of filters that share no block."""
        return 1 if self.depthwise else self.groups

    @property
    def width(self) -> int:
        return next((width for width in WIDTHS if width >= self.filters // self.sections), WIDTHS[-1])

    @property
    def depth(self) -> int:
        return self.kernel[0] * self.kernel[1] * self.per_group

    @property
    def run(self) -> int:
        return self.per_group * (self.kernel[1] if self.adjacent else 1)

    @property
    def item_size(self) -> int:
        return 1 if self.quads else 2

    def blocks(self) -> Array:
        """For each block: its first input channel, its first filter, and its number of filters."""
        share = self.filters // self.sections
        section, start = np.meshgrid(np.arange(self.sections), np.arange(0, share, self.width), indexing="ij")
        channel = start if self.depthwise else section * self.per_group
        return np.stack([channel, section * share + start, np.minimum(share - start, self.width)], -1).reshape(-1, 3)


def signed_zeros(zero: Any, dtype: DType) -> Array:
    """The zero points of weights of `dtype`, once those are moved into the range of int8."""
    return np.array(zero, np.int32).ravel() - (128 if dtype == np.uint8 else 0)


def mantissas_and_exponents(how: Rescale) -> tuple[Array, Array]:
    """A factor of zero may have any exponent, and one below zero allows the quick rounding."""
    mantissas, exponents = how.parts()
    return mantissas, np.where(mantissas == 0, -1, exponents)


def _in_blocks(values: Array, layout: Layout) -> Array:
    """`[..., filters, n]` as `[..., blocks, n, width]`, filled up with zeros."""
    share, length = layout.filters // layout.sections, values.shape[-1]
    values = values.reshape(-1, share, length)
    if share % layout.width:
        values = np.pad(values, ((0, 0), (0, -share % layout.width), (0, 0)))
    return values.reshape(-1, layout.width, length).swapaxes(1, 2)


def _terms(filters: Array, layout: Layout) -> Array:
    """`[..., depth]` with each term as one int32. Zeros fill up the last term of a run."""
    runs = filters.reshape(-1, layout.run)
    if short := -layout.run % (4 // layout.item_size):
        runs = np.pad(runs, ((0, 0), (0, short)))
    return np.ascontiguousarray(runs).reshape(*filters.shape[:-1], -1).view(np.int32)


def _aligned(*parts: Array) -> Array:
    """Blocks `[blocks, n, width]`, joined along `n`."""
    blocks, _, width = parts[0].shape
    whole = aligned_empty((blocks, sum(part.shape[1] for part in parts), width), parts[0].dtype)
    return np.concatenate(parts, 1, out=whole)


def _signed(w: Array) -> Array:
    return w if w.dtype == np.int8 else (w ^ 128).view(np.int8)


def _too_large(quads: Array) -> Array:
    """For each pair of the weights in these C-ordered terms, whether its products could saturate."""
    weights = quads.view(np.int8)
    return np.abs(np.add(weights[..., ::2], weights[..., 1::2], dtype=np.int16)) > LARGEST_PAIR


def share_repeated(filters: Array, layout: Layout) -> float:
    """Roughly which share of the terms of these filters would come twice, if they were packed as quads."""
    layout = replace(layout, quads=True)
    starts = np.unique(np.linspace(0, len(filters) - 1, _SAMPLED_BLOCKS).astype(int) // layout.width) * layout.width
    samples = (_signed(filters[start : start + layout.width]).reshape(-1, layout.depth) for start in starts)
    return float(np.mean([_too_large(_terms(own, layout)).any(0).reshape(-1, 2).any(1) for own in samples]))


def _with_repeats(blocks: Array) -> Packed:
    """Where two weights together are too large, the second moves to a term of its own, at the end of the block."""
    count, length, width = blocks.shape
    large = _too_large(blocks[:, QUAD_HEADER:])
    owners, terms = np.nonzero(large.any(-1))
    repeats = np.concatenate([count + 1 + np.searchsorted(owners, np.arange(count + 1)), terms])
    if not len(terms):
        return Packed(blocks, repeats)
    moving = np.zeros((len(terms), 2 * width, 2), np.int8)
    moving[..., 1] = large[owners, terms] * np.int8(-1)
    moved = blocks[owners, terms + QUAD_HEADER] & moving.reshape(len(terms), -1).view(np.int32)
    blocks[owners, terms + QUAD_HEADER] ^= moved
    return Packed(_aligned(np.insert(blocks.reshape(-1, width), (owners + 1) * length, moved, 0)[None]), repeats)


def pack_weights(w: Array, zero: Any, layout: Layout) -> Packed:
    """One or more sets of filters as `[blocks, terms, width]`. There is one zero point, or one for each filter."""
    filters = w.reshape(-1, layout.filters, layout.depth)
    if layout.quads:
        signed, header = _signed(filters), np.empty((*filters.shape[:2], QUAD_HEADER), np.int32)
        header[..., 1] = signed_zeros(zero, w.dtype)
        header[..., 0] = signed.sum(-1, np.int32) - header[..., 1].astype(np.int64) * layout.depth
        blocks = _aligned(_in_blocks(header, layout), _in_blocks(_terms(signed, layout), layout))
    else:
        centred = filters - np.array(zero, np.int16).reshape(-1, 1)
        blocks = _aligned(_in_blocks(centred if layout.depthwise else _terms(centred, layout), layout))
    if layout.quads and LARGEST_PAIR:
        return _with_repeats(blocks)
    return Packed(blocks, np.full(len(blocks) + 1, len(blocks) + 1))


def pack_ones(layout: Layout) -> Array:
    """A bias of zeros, and then the narrowest block of quads whose sums are those of the windows themselves."""
    return np.repeat(np.insert(_terms(np.ones(layout.depth, np.int8), layout), 0, 0), WIDTHS[0])


def pack_channels(bias: Array | None, how: Rescale | None, layout: Layout) -> Array:
    """int32 `[blocks, 4, width]`: the bias, the mantissa, and the shifts left and right."""
    table = np.zeros((layout.filters, 4), np.int32)
    if bias is not None:
        table[:, 0] = bias
    if how is not None:
        mantissas, exponents = mantissas_and_exponents(how)
        table[:, 1], table[:, 2], table[:, 3] = mantissas, np.maximum(exponents, 0), np.maximum(-exponents, 0)
    return _aligned(_in_blocks(table, layout))
