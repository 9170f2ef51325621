"""State that goes from one run to the next: a format's variables, and outputs that feed inputs."""

import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.containers import is_container, is_sequence
from opscope_engine.errors import FeedError, InvalidError
from opscope_engine.graph import Analysis, Net
from opscope_engine.graph.inference import compatible
from opscope_engine.graph.structure import stated_info
from opscope_engine.memory import check_fits, check_room
from opscope_engine.runtime.feeds import accepted, check_feeds, checked_tensor, takes
from opscope_engine.runtime.pairing import given_pairs, pairs_by_name, pairs_by_shape
from opscope_engine.runtime.scheduling.stages import read_only
from opscope_engine.tensors import Array, Quantization, TensorInfo, shape_text

Wish: TypeAlias = bool | Mapping[str, str]
"""What a user gives as `carry`."""

_PAST = re.compile("past|cache", re.IGNORECASE)
_LENGTH = re.compile("past|seq|len", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class State:
    """What the runs so far have left, as read-only arrays. What is absent starts anew."""

    inputs: Mapping[str, Array] = field(default_factory=dict)
    variables: Mapping[str, Array] = field(default_factory=dict)


class Carry:
    """`pairs` has the input for each output that feeds one, and `variables` the names that are known before a run."""

    def __init__(
        self, net: Net, wish: Wish, variables: tuple[str, ...], analysis_at: Callable[[dict[str, TensorInfo]], Analysis]
    ) -> None:
        if isinstance(wish, Mapping):
            self.pairs = given_pairs(net, wish)
        else:
            self.pairs = pairs_by_name(net) or ({} if variables else pairs_by_shape(net))
        self.variables = variables
        self._net, self._analysis_at = net, analysis_at
        self._sources = {name: output for output, name in self.pairs.items()}
        self._state, self._lock = State(), threading.Lock()

    def __str__(self) -> str:
        pairs = [f"{output!r} to {name!r}" for output, name in self.pairs.items()]
        variables = f"the variable{'s' * (len(self.variables) > 1)} {', '.join(map(repr, self.variables))}"
        return ", ".join([*pairs, variables] if self.variables else pairs) or "nothing"

    @property
    def state(self) -> State:
        """It never changes, so it can be kept, and set again to go back."""
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        for given, known in ((state.inputs, self._sources), (state.variables, self.variables)):
            for name in given:
                if name not in known:
                    raise FeedError(f"there is no state {name!r}; the run carries {self}")
        constants = self._net.constants

        def checked(name: str, array: Array, expected: TensorInfo) -> Array:
            return checked_tensor(array, expected, f"the state {name!r}")

        expected = {name: accepted(self._net, name) for name in state.inputs}
        containers = {name: array for name, array in state.inputs.items() if is_container(expected[name].dtype)}
        inputs = check_feeds(self._net, containers, partial=True)
        inputs |= {name: checked(name, state.inputs[name], expected[name]) for name in expected if name not in inputs}
        variables = {
            name: checked(name, array, TensorInfo(dtype=constants[name].dtype if name in constants else None))
            for name, array in state.variables.items()
        }
        with self._lock:
            self._state = State(inputs, variables)

    def completed(self, state: State, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """Checked feeds, and the state for each carried input that is not among them."""
        if missing := [name for name in self._net.inputs if name not in feeds and name not in self._sources]:
            raise FeedError(
                f"there is no feed for {', '.join(map(repr, missing))}; {takes(self._net)}, and carries {self}"
            )
        sizes = {
            dim: (size, name)
            for name, info in self._net.inputs.items()
            if name in feeds
            for dim, size in zip(info.shape or (), feeds[name].shape, strict=False)
            if isinstance(dim, str)
        }
        held = {name: array for name, array in state.inputs.items() if name not in feeds}
        for name, array in held.items():
            self._check(name, array, sizes)
        given = {**held, **feeds}
        fresh = [name for name in self._sources if name not in given and name in self._net.inputs]
        dtypes = {name: dtype for name in fresh if is_container(dtype := self._net.inputs[name].dtype)}
        empty: dict[str, Any] = {name: [] if is_sequence(dtype) else None for name, dtype in dtypes.items()}
        given |= check_feeds(self._net, empty, partial=True)
        fresh = [name for name in fresh if name not in empty]
        return given | self._starts(fresh, given, {dim: size for dim, (size, _) in sizes.items()})

    def advance(self, before: State, outputs: Mapping[str, Array], variables: Mapping[str, Array]) -> None:
        """At the end of a run that began from `before`."""
        inputs = {
            name: _rescaled(outputs[output], *(stated_info(self._net, end).quantization for end in (output, name)))
            for output, name in self.pairs.items()
        }
        with self._lock:
            if self._state is not before:
                raise InvalidError("the state was reset, or another run ended, while this one was under way")
            self._state = State(inputs, dict(variables))

    def _check(self, name: str, array: Array, sizes: Mapping[str, tuple[int, str]]) -> None:
        expected = accepted(self._net, name)
        what = f"the state that output {self._sources[name]!r} left for input {name!r}"
        if is_container(expected.dtype):
            check_feeds(self._net, {name: array}, partial=True)
            return
        if not compatible(found := TensorInfo(array.shape, array.dtype), expected):
            raise FeedError(f"{what} is {found}, but must be {expected}")
        for axis, dim in enumerate(expected.shape or ()):
            if (
                isinstance(dim, str)
                and dim in sizes
                and sizes[dim][0] != array.shape[axis]
                and not self._is_past(name, axis)
            ):
                raise FeedError(
                    f"{what} is {shape_text(array.shape)}, but the feed for {sizes[dim][1]!r} has "
                    f"{dim} = {sizes[dim][0]}. Call reset() to start anew."
                )

    def _is_past(self, name: str, axis: int) -> bool:
        """Whether names say that an open axis counts earlier tokens. Some exporters name it as they do the new ones."""
        dim = str((self._net.inputs[name].shape or ())[axis] or "")
        return "past" in dim.lower() or bool(_PAST.search(name) and _LENGTH.search(dim))

    def _starts(self, names: list[str], given: Mapping[str, Any], sizes: Mapping[str, int]) -> dict[str, Array]:
        """Zeros. An open size is that of its symbol in the feeds, 0 if a run adds to it, and else the batch size."""
        if not names:
            return {}
        inputs = self._net.inputs
        shapes: dict[str, list[int | None]] = {}
        for name in names:
            if (shape := inputs[name].shape) is None or inputs[name].dtype is None:
                raise FeedError(f"input {name!r} is {inputs[name]}, so it cannot start at zero. Feed it once.")
            shapes[name] = [
                dim if isinstance(dim, int) else 0 if self._is_past(name, axis) else sizes.get(dim or "")
                for axis, dim in enumerate(shape)
            ]
        return {name: _zeros(name, inputs[name], shape) for name, shape in self._settled(shapes, given).items()}

    def _settled(self, shapes: Mapping[str, list[int | None]], given: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
        """Nameless sizes: each open size of the feeds is tried as the batch size, until the net's shapes fit."""
        inputs = self._net.inputs

        def filled(batch: int) -> dict[str, tuple[int, ...]]:
            return {name: tuple(batch if size is None else size for size in shape) for name, shape in shapes.items()}

        if not any(None in shape for shape in shapes.values()):
            return filled(1)
        fed = {name: TensorInfo(array.shape, array.dtype) for name, array in given.items()}
        batches = [
            size
            for name, info in inputs.items()
            if name in given
            for dim, size in zip(info.shape or (), given[name].shape, strict=False)
            if not isinstance(dim, int)
        ]
        trials = []
        for batch in dict.fromkeys([*batches, 1]):
            tried = {name: TensorInfo(shape, inputs[name].dtype) for name, shape in filled(batch).items()}
            trials.append((batch, analysis := self._analysis_at(fed | tried)))
            if not analysis.problems:
                break
        batch, analysis = min(trials, key=lambda trial: len(trial[1].problems))

        def size(name: str, axis: int) -> int:
            after = analysis.tensors.get(self._sources[name], TensorInfo()).shape or ()
            return 0 if axis < len(after) and isinstance(grown := after[axis], int) and grown > batch else batch

        return {
            name: tuple(size(name, axis) if known is None else known for axis, known in enumerate(shape))
            for name, shape in shapes.items()
        }


def _zeros(name: str, info: TensorInfo, shape: tuple[int, ...]) -> Array:
    """The stored values that stand for 0."""
    check_room(check_fits(name, shape, info.dtype))
    is_quantised = info.quantization is not None and np.dtype(info.dtype).kind in "iu"
    zero = info.quantization.zero_point[0] if info.quantization and is_quantised else 0
    return read_only(np.full(shape, np.array(zero).astype(info.dtype)))


def _rescaled(array: Array, source: Quantization | None, target: Quantization | None) -> Array:
    """Converters give the two ends of a quantised state a scale each. It keeps its real values."""
    if source is None or target is None or source == target or array.dtype.kind not in "iu":
        return array
    if len(source.scale) != 1 or len(target.scale) != 1 or not target.scale[0] > 0:
        raise FeedError("a state can only be carried between two quantisations that have one positive scale each")
    steps = np.rint((array.astype(np.float64) - source.zero_point[0]) * (source.scale[0] / target.scale[0]))
    limits = np.iinfo(array.dtype)
    return read_only(np.clip(steps + target.zero_point[0], limits.min, limits.max).astype(array.dtype))
