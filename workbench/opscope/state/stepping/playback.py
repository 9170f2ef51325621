"""A run that goes on from frame to frame, or from token to token, and what its outputs were so far."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from opscope_engine.data.inputs.assigning import assumptions_text, read_feed
from opscope_engine.data.streams.stream import Stream
from opscope_engine.graph.structure import stated_info
from opscope_engine.runtime import Executor, check_feeds, seeded_feeds
from opscope_engine.runtime.carry import State
from opscope_engine.tensors import Array, Quantization, is_floating

_MOST_PLOTTED = 8


class Playback:
    """`given` feeds go with every frame, but those for a state only with the first. Without a stream, it never ends."""

    def __init__(self, executor: Executor, stream: Stream | None, given: Mapping[Any, Any]) -> None:
        assert executor.carry is not None
        self.executor, self.carry, self.stream = executor, executor.carry, stream
        self.unit, self.length = (stream._unit, stream._length) if stream else ("frame", None)
        self.chosen: list[int] = []
        """One for each frame that has been run to its end."""
        self.index = 0
        net, carried = executor.net, set(self.carry.pairs.values())
        plotted = sorted(net.outputs, key=self.carry.pairs.__contains__)[:_MOST_PLOTTED]
        self.ranges: dict[str, list[tuple[float, float]]] = {name: [] for name in plotted}
        """The least and the greatest real value of each output, by frame."""

        read = {key: read_feed(net, key, value) for key, value in given.items()}
        steady = check_feeds(net, read, partial=True)
        first = check_feeds(net, self._streamed() or {}, partial=True) | steady
        notes = [*(stream._notes if stream else ()), assumptions_text(read)]
        if unfed := [name for name in net.inputs if name not in first and name not in carried]:
            seeded, _ = seeded_feeds(net, given=first)
            steady |= {name: seeded[name] for name in unfed}
            notes.append(f"No feed was given for {', '.join(map(repr, unfed))}: using seeded random values.")
        self._steady = {name: array for name, array in steady.items() if name not in carried}
        self.first_feeds = self.carry.completed(State(), first | steady)
        self.note = " ".join(filter(None, notes))

    @property
    def has_ended(self) -> bool:
        return len(self.chosen) > self.index

    @property
    def caption(self) -> str:
        if self.stream is None:
            return ""
        return self.stream._caption(self.chosen if self.unit == "token" else self.chosen[: self.index])

    def advance(self, outputs: Mapping[str, Array], before: State) -> dict[str, Array] | None:
        """The next frame's feeds. Without any, the state goes back to `before`, so that this one can be replayed."""
        feeds = None
        try:
            choice = self.stream._choice(outputs) if self.stream else 0
            if (streamed := self._streamed(choice)) is not None:
                checked = check_feeds(self.executor.net, streamed, partial=True)
                feeds = self.carry.completed(self.carry.state, checked | self._steady)
        finally:
            if feeds is None:
                self.carry.state = before
        for name, ranges in self.ranges.items():
            ranges.append(_range(outputs[name], stated_info(self.executor.net, name).quantization))
        self.chosen.append(choice)
        self.index += feeds is not None
        return feeds

    def _streamed(self, *choice: int) -> Mapping[str, Any] | None:
        return self.stream._feeds_after([*self.chosen, *choice]) if self.stream else {}


def _range(array: Array, quantization: Quantization | None) -> tuple[float, float]:
    if not array.size or not (array.dtype.kind in "biu" or is_floating(array.dtype)):
        return np.nan, np.nan
    low, high = float(array.min()), float(array.max())
    if quantization and array.dtype.kind in "iu" and len(quantization.scale) == 1:
        low, high = ((end - quantization.zero_point[0]) * quantization.scale[0] for end in (low, high))
    return low, high
