"""The public way to run a net."""

import difflib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.containers import as_given
from opscope_engine.errors import InvalidError
from opscope_engine.graph import Net
from opscope_engine.graph.arguments import listed_names
from opscope_engine.graph.editing import history_of
from opscope_engine.graph.signatures import aliases
from opscope_engine.graph.structure import defined_names, parts_of
from opscope_engine.runtime.binding_ids import Results, by_binding_id
from opscope_engine.runtime.carry import State
from opscope_engine.runtime.executor import Executor
from opscope_engine.runtime.loop import finished, stopped
from opscope_engine.runtime.profile import Profile
from opscope_engine.runtime.step import OperatorInfo, Pause, Step, with_lists
from opscope_engine.tensors import Array

Callback: TypeAlias = Callable[[list[Array], OperatorInfo], object]


class Session:
    """Runs a net, as it is now, on a backend: `"cpu"`, `"cuda"` or `"reference"`. `threads=None` uses all cores.

    With `carry`, each run goes on from the last: variables keep their values, and outputs feed inputs. `True` pairs
    those by name and shape, and `{output: input}` as it says.
    """

    def __init__(
        self, net: Net, backend: str = "cpu", threads: int | None = None, carry: bool | Mapping[str, str] = False
    ) -> None:
        self._executor = Executor(net, backend, threads, carry)
        self._backend, self._threads = backend, threads
        present = {name: name for name in defined_names(net)}
        self._present_names = {
            old: new for old, new in history_of(net).former_names.items() if new in present
        } | present
        parts = parts_of(net)
        stated = parts.declared | parts.inputs
        self._numbered = by_binding_id({name: stated[name] for name in parts.outputs if name in stated})
        self._numbered.update(aliases(net, "outputs").items())

    @property
    def fallbacks(self) -> list[str]:
        """The nodes, in subgraphs too, that this backend has no kernel for. They run on a plainer one."""
        return self._executor.fallbacks

    @property
    def carried(self) -> dict[str, str]:
        """For each output that feeds an input in the next run, that input."""
        return dict(self._executor.carry.pairs) if self._executor.carry else {}

    def reset(self) -> None:
        """Forget the carried state, so that the next run starts as the first did."""
        if self._executor.carry:
            self._executor.carry.state = State()

    def run(
        self,
        feeds: Mapping[Any, Any],
        keep: Iterable[str] = (),
        before: Callback | None = None,
        after: Callback | None = None,
        *,
        into: bool | Iterable[str] = False,
    ) -> dict[str, Array]:
        """The outputs and the tensors named in `keep`, as arrays that are the caller's own.

        A sequence is a list of arrays, and an empty optional `None`, in feeds too.

        `before(inputs, info)` and `after(outputs, info)` are called for each node, and with `into` also inside
        subgraphs, as for `steps`. `False` from `before` skips the op, so that its outputs are zeros; `False` from
        `after` stops the run with `RunStopped`.
        """
        for name, callback in (("before", before), ("after", after)):
            if callback is not None and not callable(callback):
                raise InvalidError(f"{name} must be a function of (tensors, info), not {callback!r}")
        kept, entered = self._kept(keep), self._entered(into)
        if before is None and after is None:
            tensors = self._executor.run(feeds, keep=list(kept.values()))
        else:
            walk = self._executor.walk(feeds, keep=list(kept.values()), into=entered)
            tensors = finished(walk, lambda pause: _call_back(pause, after if pause.done else before))
        names = {name: name for name in parts_of(self._executor.net).outputs} | kept
        results = {asked: as_given(tensors[name], partial(np.array, order="C")) for asked, name in names.items()}
        return Results(results, self._numbered) if self._numbered else results

    def steps(self, feeds: Mapping[Any, Any], *, into: bool | Iterable[str] = False) -> Iterator[Step]:
        """Run one node at a time, and yield each after it has run.

        An `If`, `Loop`, `Scan` or local function is one step. With `into=True`, or the names of such nodes, the
        steps inside come first, and then that of the node itself.
        """
        walk = self._executor.walk(feeds, into=self._entered(into))
        return (with_lists(pause.step) for pause in walk if pause.done)

    def profile(self, feeds: Mapping[Any, Any], *, runs: int | None = None) -> Profile:
        """Time, FLOPs, bytes and kernel of each node. Times are medians of `runs` warm runs, or of half a second's."""
        return self._executor.profile(feeds, runs)

    def __reduce__(self) -> tuple[Any, ...]:
        """Kernels and packed weights belong to one process, so a copy starts anew."""
        carry = self.carried if self._executor.carry else False
        return Session, (self._executor.net, self._backend, self._threads, carry)

    def __repr__(self) -> str:
        carrying = f", carrying {self._executor.carry}" if self._executor.carry else ""
        return f"<Session of {self._executor.net.name!r} on {self._backend}{carrying}>"

    def _kept(self, keep: Iterable[str]) -> dict[str, str]:
        """The present name for each one asked for: `Net.output` may have renamed a tensor."""
        if isinstance(keep, tuple) and not keep:
            return {}
        asked = _known(keep, self._present_names, "keep", "tensor outside its subgraphs")
        return {name: self._present_names[name] for name in asked}

    def _entered(self, into: bool | Iterable[str]) -> bool | Collection[str]:
        if isinstance(into, bool):
            return into
        graphs = [graph for _, graph in self._executor.analysis.everywhere()]
        return _known(into, {node for graph in graphs for node, _ in graph.bodies}, "into", "node with a subgraph")


def is_refusal(answer: object) -> bool:
    """Whether a callback's answer means no. Only `False` does, so that a callback need not return anything."""
    return isinstance(answer, bool | np.bool_) and not answer


def _call_back(pause: Pause, callback: Callback | None) -> None:
    if callback is None or not is_refusal(callback(list(map(as_given, pause.arrays())), pause.step.info)):
        return
    if pause.done:
        raise stopped(pause.step.info.name, "by the `after` callback of")
    pause.skip()


def _known(names: Iterable[str], known: Collection[str], argument: str, what: str) -> list[str]:
    listed = listed_names(names, argument)
    for name in listed:
        if not isinstance(name, str) or name not in known:
            close = difflib.get_close_matches(str(name), sorted(known), n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise InvalidError(f"{argument} names {name!r}, but the net has no such {what}.{hint}")
    return listed
