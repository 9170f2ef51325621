"""A run whose tensors are computed when they are asked for, and again if they had to make way."""

from collections.abc import Iterator, Mapping

from opscope_engine.analysis.compare.cache import Cache
from opscope_engine.analysis.compare.runner import Runner, Watch
from opscope_engine.tensors import Array


class Run(Mapping[str, Array]):
    """Later nodes read the tensors in `put` instead of the computed ones. After a change in it, call `forget`."""

    def __init__(
        self, runner: Runner, feeds: Mapping[str, Array], cache: Cache, put: Mapping[str, Array] | None = None
    ) -> None:
        self.runner, self.wiring, self.feeds, self.cache = runner, runner.wiring, feeds, cache
        self.put = {} if put is None else put
        self.watch = Watch()
        self.failures: dict[str, str] = {}
        """By node."""
        self.shapes = {name: array.shape for name, array in feeds.items()}
        """Of all that has been computed so far, whether or not it is still kept."""
        self._key = object()
        self._lost: set[str] = set()

    def complete(self, stage: str, watch: Watch) -> None:
        """Run every node once, in order."""
        for name, array in self.runner.whole(self.feeds, watch, stage, self.failures, self.put):
            self._keep(name, array)
        self._lost = self.wiring.producers.keys() - self.shapes.keys()

    def computed(self, name: str) -> Array | None:
        """The tensor as its node gives it, though another may be put in its place. `None` if the node cannot run."""
        if name not in self.wiring.producers:
            return self.feeds.get(name)
        found: Array | None = self.cache.get((self._key, name))
        if found is not None or name in self._lost:
            return found
        nodes, starts = self.wiring.stretch(name, _AtHand(self))
        inputs = {start: array for start in starts if (array := self.get(start)) is not None}
        self._lost.update(result for node in nodes for result in node.outputs)
        try:
            for result, array in self.runner.stream(nodes, {**self.feeds, **inputs}, self.watch, None, self.failures):
                self._keep(result, array)
                found = array if result == name else found
        except BaseException:
            self._lost.difference_update(result for node in nodes for result in node.outputs)
            raise
        return found

    def following(self, name: str) -> list[str]:
        """The next tensors after one that are put in."""
        return [later for later in self._spoilt_by(name) if later in self.put]

    def forget(self, name: str) -> None:
        """Drop what was computed from a tensor."""
        for later in self._spoilt_by(name):
            self.failures.pop(self.wiring.producers[later].name, None)
            self.cache.drop((self._key, later))
            self.shapes.pop(later, None)
            self._lost.discard(later)

    def _spoilt_by(self, name: str) -> list[str]:
        found: dict[str, None] = {}
        waiting = [name]
        while waiting:
            results = [result for node in self.wiring.readers[waiting.pop()] for result in node.outputs if result]
            waiting += [result for result in results if result not in found and result not in self.put]
            found |= dict.fromkeys(results)
        return list(found)

    def __getitem__(self, name: str) -> Array:
        array = self.put[name] if name in self.put else self.computed(name)
        if array is None:
            raise KeyError(name)
        return array

    def __contains__(self, name: object) -> bool:
        return name in self.put or name in self.shapes or self.computed(str(name)) is not None

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.wiring.tensors if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _keep(self, name: str, array: Array) -> None:
        # Random numbers cannot be drawn again, so they stay.
        is_drawn = self.wiring.draws(self.wiring.producers[name])
        self.cache.keep((self._key, name), array, 0 if is_drawn else array.nbytes)
        self.shapes[name] = array.shape
        self._lost.discard(name)


class _AtHand:
    """The tensors at which a computation can start."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def __contains__(self, name: object) -> bool:
        run = self._run
        return name in run.put or name in run._lost or run.cache.get((run._key, name)) is not None
