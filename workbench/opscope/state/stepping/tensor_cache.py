"""The tensors of recent moments of a run, within a memory budget."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Mapping

import numpy as np

from opscope_engine.containers import tensors_in
from opscope_engine.tensors import Array

# What an array costs beside its elements, so that a long loop over scalars is bounded too.
OVERHEAD = 256


class TensorCache:
    """Forgets the moment used longest ago. The newest is always kept, since it is the one on screen.

    A view is charged for the whole block that it keeps alive, and a block is charged once. Blocks of the
    `resident` arrays cost nothing: they stay in memory anyway.
    """

    def __init__(self, budget: int, resident: Iterable[Array] = ()) -> None:
        self.used = 0
        self._budget = budget
        self._resident = {id(block): block for block in map(_block, resident)}
        self._moments: OrderedDict[int, Mapping[str, Array]] = OrderedDict()
        self._holders: Counter[int] = Counter()

    def get(self, moment: int) -> Mapping[str, Array] | None:
        if moment in self._moments:
            self._moments.move_to_end(moment)
        return self._moments.get(moment)

    def put(self, moment: int, tensors: Mapping[str, Array]) -> None:
        if moment in self._moments:
            self._drop(moment)
        self._moments[moment] = tensors
        for block in self._charged_blocks(tensors):
            self._holders[id(block)] += 1
            if self._holders[id(block)] == 1:
                self.used += block.nbytes + OVERHEAD
        while self.used > self._budget and len(self._moments) > 1:
            self._drop(next(iter(self._moments)))

    def drop_from(self, first: int) -> None:
        for moment in [moment for moment in self._moments if moment >= first]:
            self._drop(moment)

    def _drop(self, moment: int) -> None:
        for block in self._charged_blocks(self._moments.pop(moment)):
            self._holders[id(block)] -= 1
            if not self._holders[id(block)]:
                del self._holders[id(block)]
                self.used -= block.nbytes + OVERHEAD

    def _charged_blocks(self, tensors: Mapping[str, Array]) -> list[Array]:
        held = (tensor for array in tensors.values() for tensor in tensors_in(array))
        return [block for block in map(_block, held) if id(block) not in self._resident]


def _block(array: Array) -> Array:
    """The array that owns this one's memory. `as_strided` puts an object that is no array between the two."""
    owner = array
    link = array.base
    while link is not None:
        if isinstance(link, np.ndarray):
            owner = link
        link = getattr(link, "base", None)
    return owner
