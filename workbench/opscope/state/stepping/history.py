"""What has happened in a run: the moments it passed, and what was decided at each."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from opscope.state.statistics import Glance
from opscope.state.stepping.callbacks import Report
from opscope.state.stepping.tensor_cache import TensorCache
from opscope_engine.runtime import OperatorInfo
from opscope_engine.tensors import Array

Path: TypeAlias = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Place:
    """One half of one execution of a node. It is the same place in every replay."""

    path: Path
    iterations: tuple[int, ...]
    node: str
    done: bool

    @property
    def depth(self) -> int:
        return len(self.path)

    @property
    def owner(self) -> "Place":
        """The before half of the node whose subgraph this place is in."""
        return Place(self.path[:-1], self.iterations[:-1], self.path[-1][0], False)


@dataclass(frozen=True, slots=True)
class Moment:
    """A place as the run found it. `tensors` are the inputs in a before half, and the outputs in an after half."""

    place: Place
    info: OperatorInfo
    tensors: Mapping[str, Glance]
    bodies: tuple[str, ...]
    skipped: bool


@dataclass(frozen=True, slots=True)
class Decisions:
    """What the user and their callback did at a place. With the feeds, these decide the whole run."""

    report: Report | None = None
    skip: bool = False
    enter: bool = False
    stepped_into: bool = False
    replacements: Mapping[str, Array] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Intervention:
    """The user replaced `tensor` at this place or, without one, skipped its node."""

    place: Place
    tensor: str = ""


_NOTHING_DECIDED = Decisions()


class History:
    """Only the run's own thread changes it; others may look tensors up while they hold `lock`."""

    def __init__(self, memory_budget: int, resident: Iterable[Array]) -> None:
        self.moments: list[Moment] = []
        self.cache = TensorCache(memory_budget, resident)
        self.lock = threading.RLock()
        self._decisions: dict[Place, Decisions] = {}

    def decisions(self, place: Place) -> Decisions:
        return self._decisions.get(place, _NOTHING_DECIDED)

    def decide(self, place: Place, decisions: Decisions) -> None:
        self._decisions[place] = decisions

    def keep(self, index: int, tensors: Mapping[str, Array]) -> None:
        with self.lock:
            self.cache.put(index, tensors)

    def forget_moments_after(self, index: int) -> None:
        """The later decisions stay, so the same run will unfold again without asking the callbacks."""
        with self.lock:
            del self.moments[index + 1 :]
            self.cache.drop_from(index + 1)

    def discard_after(self, index: int) -> None:
        """The run takes another course from here, so later decisions no longer hold."""
        self.forget_moments_after(index)
        passed = {moment.place for moment in self.moments}
        self._decisions = {place: decided for place, decided in self._decisions.items() if place in passed}

    def interventions(self) -> list[Intervention]:
        """A skip that a callback asked for is not the user's."""
        found = []
        for place, decided in self._decisions.items():
            found += [Intervention(place, name) for name in decided.replacements]
            if decided.skip and not _callback_skips(place, decided):
                found.append(Intervention(place))
        return found

    def take_back(self, undone: Intervention) -> None:
        """The user's other decisions stay. Later callbacks will see other values, so they are asked again."""
        decided = self.decisions(undone.place)
        kept = {name: array for name, array in decided.replacements.items() if name != undone.tensor}
        self.decide(undone.place, replace(decided, replacements=kept, skip=decided.skip and bool(undone.tensor)))
        self.forget_moments_after(self.index_of(undone.place))
        passed = {moment.place for moment in self.moments}
        for place, later in self._decisions.items():
            if place not in passed:
                self.decide(place, replace(later, report=None, skip=later.skip and not _callback_skips(place, later)))

    def index_of(self, place: Place) -> int:
        """A place that the run has not reached lies past the last moment."""
        return next((index for index, moment in enumerate(self.moments) if moment.place == place), len(self.moments))

    def last_run_around(self, path: Path, index: int) -> int | None:
        """The latest after half up to `index` of a node that holds this subgraph, the innermost that was seen."""
        for depth in reversed(range(len(path))):
            for earlier in range(min(index, len(self.moments) - 1), -1, -1):
                place = self.moments[earlier].place
                if place.done and (place.path, place.node) == (path[:depth], path[depth][0]):
                    return earlier
        return None

    def before_half(self, index: int) -> int:
        """The index of the before half that belongs to this moment."""
        depth = self.moments[index].place.depth
        while self.moments[index].place.done or self.moments[index].place.depth != depth:
            index -= 1
        return index

    def last_sighting(self, name: str, path: Path, index: int) -> int | None:
        """The latest moment up to `index` at which a tensor was read, written or replaced in this graph."""
        for earlier in range(min(index, len(self.moments) - 1), -1, -1):
            moment = self.moments[earlier]
            if moment.place.path != path:
                continue
            if name in moment.tensors or name in self.decisions(moment.place).replacements:
                return earlier
        return None

    def replacement(self, name: str, index: int) -> Array | None:
        """What the user put in a tensor's place up to this moment, in the same pass through its graph."""
        here = self.moments[index].place
        for earlier in range(index, -1, -1):
            place = self.moments[earlier].place
            if place.path[: here.depth] != here.path or place.iterations[: here.depth] != here.iterations:
                break
            if place.depth == here.depth and name in self.decisions(place).replacements:
                return self.decisions(place).replacements[name]
        return None

    def new_nonfinite(self, index: int) -> set[str]:
        """Which of "NaN" and "Inf" this moment's outputs are the first to hold, since the last replacement."""
        kinds = _nonfinite_outputs(self.moments[index])
        for earlier in range(index - 1, -1, -1):
            moment = self.moments[earlier]
            if not kinds or self.decisions(moment.place).replacements:
                break
            kinds -= _nonfinite_outputs(moment)
        return kinds


def _callback_skips(place: Place, decided: Decisions) -> bool:
    return not place.done and decided.report is not None and decided.report.refused


def _nonfinite_outputs(moment: Moment) -> set[str]:
    if not moment.place.done:
        return set()
    return {kind for glance in moment.tensors.values() for kind in glance.nonfinite}
