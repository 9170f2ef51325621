"""A sound, cut into the frames that a streaming model takes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np

from opscope_engine.data.inputs.reading import read_source
from opscope_engine.data.inputs.settings import Assumptions, Settings, checked_settings
from opscope_engine.data.inputs.shaping import fixed_count, open_axes
from opscope_engine.data.inputs.sources import Source, open_source
from opscope_engine.data.sounds import Sound, sound_array
from opscope_engine.data.streams.stream import Stream, check_counts, check_net
from opscope_engine.errors import FeedError
from opscope_engine.graph import Net
from opscope_engine.memory import check_fits, check_room
from opscope_engine.runtime.feeds import check_feeds, input_name, takes
from opscope_engine.tensors import Array, is_floating

_RATES = ("sr", "sample_rate", "sampling_rate")


class Frames(Stream):
    """The feeds for each frame of a sound: a file, its bytes, or an array whose first axis is time.

    Each frame has `size` samples, and ends `hop` samples after the last. Silence fills the first and the last.
    `name` is the input that takes them, by default the first. `sample_rate` resamples a file, and is fed to an input
    named `sr` or `sample_rate`. `feeds` go with every frame.
    """

    def __init__(
        self,
        sound: Any,
        net: Net,
        name: str | int | None = None,
        *,
        size: int | None = None,
        hop: int | None = None,
        sample_rate: int | None = None,
        feeds: Mapping[Any, Any] | None = None,
    ) -> None:
        check_net(net, "Frames")
        check_counts(size=size, hop=hop, sample_rate=sample_rate)
        self._net, self._others = net.copy(), check_feeds(net, {} if feeds is None else feeds, partial=True)
        free = [each for each in net.inputs if each not in self._others and each not in _RATES]
        if name is None and not free:
            raise FeedError(f"no input is left for the sound; {takes(net)}")
        self._name = free[0] if name is None else input_name(net, name)
        if self._name in self._others:
            raise FeedError(f"input {self._name!r} takes the frames, so it cannot be among the feeds too")
        source, assumed = open_source(sound), Assumptions()
        rates = [each for each in net.inputs if each in _RATES]
        for each in rates:
            if each in self._others:
                sample_rate = _fed_rate(each, self._others[each], sample_rate)
        self._is_file = isinstance(source.content, Sound)
        if isinstance(source.content, Sound):
            self._samples = sound_array(source.content, None, checked_settings({"sample_rate": sample_rate}), assumed)
            sample_rate = sample_rate or source.content.rate
        elif isinstance(source.content, np.ndarray) and _is_series(source.content):
            self._samples = source.content
        else:
            raise FeedError(f"{source.label} is neither a sound nor an array of numbers whose first axis is time")
        self._rate = sample_rate
        for each in rates:
            if each not in self._others and sample_rate:
                shape = [1] * len(net.inputs[each].shape or ())
                self._others |= check_feeds(net, {each: np.full(shape, sample_rate).tolist()}, partial=True)
        self._size, self._shape = self._layout(size)
        check_room(check_fits(self._name, (self._size, *self._samples.shape[1:]), self._samples.dtype))
        self._hop = hop or self._size
        self._length = -(-len(self._samples) // self._hop)
        self._notes = tuple(text for _, text in assumed)
        # What does not fit is refused now.
        self[0]

    def _layout(self, size: int | None) -> tuple[int, tuple[int, ...]]:
        """A frame's length in time, and its shape."""
        info, row = self._net.inputs[self._name], self._samples[0].size
        declared = (None,) if info.shape is None else info.shape
        block, axes = fixed_count(declared), open_axes(declared)
        if size is None and (block < row or (axes and block == 1)):
            raise FeedError(f"input {self._name!r} is {info}, which does not say how long a frame is. Give size=")
        size = size or block // row
        if not block or size * row % block or (not axes and size * row != block):
            raise FeedError(f"a frame of {size:,} × {row:,} values does not fit input {self._name!r}, {info}")
        shape = [dim if isinstance(dim, int) else 1 for dim in declared]
        if axes:
            shape[axes[-1]] = size * row // block
        return size, tuple(shape)

    def __len__(self) -> int:
        return self._length or 0

    @overload
    def __getitem__(self, index: int) -> dict[str, Array]: ...
    @overload
    def __getitem__(self, index: slice) -> list[dict[str, Array]]: ...
    def __getitem__(self, index: int | slice) -> dict[str, Array] | list[dict[str, Array]]:
        chosen = range(len(self))[index]
        return list(map(self._frame, chosen)) if isinstance(chosen, range) else self._frame(chosen)

    def _frame(self, index: int) -> dict[str, Array]:
        end = (index + 1) * self._hop
        start = end - self._size
        held = self._samples[max(start, 0) : end]
        quantization = self._net.inputs[self._name].quantization
        silence = quantization.zero_point[0] if quantization and not is_floating(held.dtype) else 0
        frame = np.full((self._size, *held.shape[1:]), silence, held.dtype)
        frame[max(-start, 0) :][: len(held)] = held
        # As a sound, it becomes PCM for an input of integers.
        content = Sound(frame[:, None], self._rate or 1) if self._is_file else frame
        feed = read_source(Source(content, ""), self._net, self._name, Settings(shape=self._shape))
        return self._others | {self._name: feed.array}

    def __iter__(self) -> Iterator[dict[str, Array]]:
        return map(self._frame, range(len(self)))

    def __repr__(self) -> str:
        head = f"{len(self):,} frames of {self._size:,} for {self._name!r}, one every {self._hop:,}."
        return " ".join([head, *self._notes])

    def _feeds_after(self, chosen: Sequence[int]) -> dict[str, Array] | None:
        return self[len(chosen)] if len(chosen) < len(self) else None

    def _caption(self, chosen: Sequence[int]) -> str:
        return f"at {len(chosen) * self._hop / self._rate:.3f} s" if self._rate else ""


def _is_series(array: Array) -> bool:
    return bool(array.ndim and array.size) and not array.dtype.hasobject


def _fed_rate(name: str, fed: Array, stated: int | None) -> int:
    if fed.size != 1 or fed.dtype.hasobject or not 1 <= fed.item() < np.inf:
        raise FeedError(f"the feed for {name!r} must be one sample rate, from 1 up")
    if stated not in (None, rate := int(fed.item())):
        raise FeedError(f"the feed for {name!r} is {rate}, but the sample rate is {stated}")
    return rate
