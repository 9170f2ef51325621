"""The stepper: runs a net op by op, from the toolbar or from a cell."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import traitlets
from comm import get_comm_manager
from PIL.Image import Image

from opscope.state.document import Document, GraphPath, Selection, as_graph_path
from opscope.state.quantised import scales_text
from opscope.state.stepping import breakpoints
from opscope.state.stepping.breakpoints import NONFINITE, Breakpoint
from opscope.state.stepping.callbacks import Callback
from opscope.state.stepping.debugger import Debugger
from opscope.state.stepping.history import Intervention, Place
from opscope.state.stepping.playback import Playback
from opscope.state.stepping.run import Run
from opscope.views.notebook_variables import variable
from opscope.views.previews import text_preview
from opscope.views.reruns import close_when_superseded
from opscope.views.stepper import messages, replacements
from opscope.views.view import Buffer, View, command
from opscope_engine.backends import BACKENDS, unavailable
from opscope_engine.collector import collector_paused
from opscope_engine.data.inputs.assigning import assumptions_text, read_feeds
from opscope_engine.data.inputs.reading import reading_of
from opscope_engine.data.streams.stream import Stream, check_counts
from opscope_engine.errors import InvalidError
from opscope_engine.formats import load
from opscope_engine.graph import Net
from opscope_engine.runtime import Executor, OperatorInfo, seeded_feeds
from opscope_engine.tensors import Array

MEMORY_BUDGET = 512 * 2**20


class Stepper(View):
    """Steps through a net, which is a `Net` or a model's path or bytes. It starts before the first node.

    `feeds` maps inputs to arrays, files, PIL images or results of `read_input`, or is one of the last three alone.
    Inputs without a feed get seeded values. `before` and `after` are callbacks, as for `Session.run`. Earlier tensors
    are kept within `memory_budget` bytes, and computed again when more are needed. Methods wait until they are done.

    `feeds` may also be `Frames` or a `Prompt`. Those turn on `carry`, which is as for a `Session`.
    """

    _bundle = "stepper"
    _panel = traitlets.Dict().tag(sync=True)
    _note = traitlets.Unicode().tag(sync=True)
    _backend_names = traitlets.Tuple(BACKENDS).tag(sync=True)
    _stop_target = traitlets.Unicode().tag(sync=True)

    @collector_paused()
    def __init__(
        self,
        net_or_path: Net | str | os.PathLike[str] | bytes,
        feeds: Any = None,
        *,
        backend: str = "cpu",
        before: Callback | None = None,
        after: Callback | None = None,
        memory_budget: int = MEMORY_BUDGET,
        carry: bool | Mapping[str, str] | None = None,
    ) -> None:
        for name, callback in (("before", before), ("after", after)):
            if callback is not None and not callable(callback):
                raise InvalidError(f"{name} must be a function of (tensors, info), not {callback!r}")
        if not isinstance(memory_budget, int | float) or not memory_budget >= 0:
            raise InvalidError(f"memory_budget is a number of bytes, not {memory_budget!r}")
        net = net_or_path if isinstance(net_or_path, Net) else load(net_or_path)
        stream = feeds if isinstance(feeds, Stream) else None
        carry = stream is not None if carry is None else carry
        if stream and carry is False:
            raise InvalidError("Frames and a Prompt need carry. For one frame alone, give frames[index].")
        executor = Executor(net, backend, carry=carry)
        feeds = None if stream else read_feeds(net, feeds)
        playback = None if carry is False else Playback(executor, stream, feeds or {})
        fed, note = (playback.first_feeds, playback.note) if playback else self._first_feeds(executor, feeds)
        # The copies that were checked, so that a later change to the caller's arrays does not reach the run.
        given = {
            key: value if reading_of(value) or not net.inputs else fed.get(key, value)
            for key, value in (feeds or {}).items()
        }
        run = Run(executor, fed, before, after, memory_budget)
        super().__init__(_note=note)
        self._debugger = Debugger(Document(net), run, backend, given, note)
        self._debugger.carry, self._debugger.stream, self._debugger.playback = carry, stream, playback
        self._on_close.callback(self._debugger.close)
        self._debugger.on_change = self._draw
        self._debugger.on_error = self._show_error
        self._runner = self._debugger.runner
        # A cell that waits for a move holds up this widget's own messages, so Stop has another way in.
        self._stop_target = f"opscope-stop-{self.model_id}"
        get_comm_manager().register_target(self._stop_target, lambda *_: self._runner.stop())
        self._on_close.callback(get_comm_manager().targets.pop, self._stop_target, None)
        close_when_superseded(self, lambda stepper: stepper._debugger.document)
        self.restart()

    @property
    def status(self) -> str:
        """`"paused"`, `"running"`, `"finished"`, `"stopped"` by `after`, or `"failed"` at a faulty node."""
        self._debugger.catch_up()
        return "running" if self._debugger.busy else self._debugger.standing.status

    @property
    def position(self) -> tuple[str, OperatorInfo] | None:
        """`"before"` or `"after"`, and the node. It is `None` for a net without nodes."""
        self._debugger.catch_up()
        half = self._debugger.standing.current
        return None if half is None else ("after" if half.moment.place.done else "before", half.moment.info)

    def step(self, *, half: bool = False, into: bool = False) -> None:
        """Run one op. `half` pauses at the very next half; `into` pauses inside this node's subgraph."""
        self._runner.call(self._run.step_into if into else partial(self._run.step, half))

    def back(self, *, half: bool = False) -> None:
        """Go back by one op, or by half of one."""
        self._runner.call(partial(self._run.back, half))

    def run(self, to: str | None = None) -> None:
        """Continue to a breakpoint or the end. `to` names a node to stand before, which may be an earlier one."""
        targets = frozenset(() if to is None else breakpoints.on_node(self._run.analysis, to))
        self._runner.call(partial(self._run.run_to, targets) if targets else self._run.resume)

    def stop(self) -> None:
        """Interrupt the run, and pause where it is."""
        self._runner.stop()
        self._runner.call(lambda: None, moves=False)

    def restart(self) -> None:
        """Forget the run, with its skips and replacements. Breakpoints stay."""
        self._runner.stop()
        self._runner.call(self._run.restart)

    def advance(self, count: int | None = 1) -> None:
        """Finish `count` frames or tokens, or with `None` all, and stand before the next. Breakpoints hold."""
        check_counts(count=count)
        self._debugger.catch_up()
        self._runner.call(partial(self._debugger.next_frames, count))

    def reset(self) -> None:
        """Forget the carried state, and stand before the first frame or token."""
        self._debugger.start_anew().result()

    def skip(self) -> None:
        """Give the current op real zeros for outputs, and stand after it."""
        self._runner.call(self._run.skip)

    def replace(self, name: str, value: Any) -> None:
        """Let later nodes see `value` for a tensor: an array, a list, or a number that fills it.

        An op that has just read the tensor runs again.
        """
        self._runner.call(self._replacing(name, partial(replacements.fitted, value)))

    def take_back(self, name: str) -> None:
        """Undo the latest replacement of this tensor, or skip of this node. The others stay."""
        run = self._run
        named = [each for each in self._debugger.standing.interventions if name == (each.tensor or each.place.node)]
        if not named:
            raise InvalidError(f"no tensor {name!r} is replaced, and no such node is skipped.")
        self._runner.call(partial(run.take_back, named[-1]))

    def break_on(self, node: str | None = None, *, op: str | None = None, nan: bool = False, on: bool = True) -> None:
        """Pause before a node or each node of an op, or after the first NaN or Inf. `on=False` undoes it."""
        if node is None and op is None and not nan:
            raise InvalidError("say what to break on: a node's name, op=, or nan=True.")
        points = [] if node is None else breakpoints.on_node(self._run.analysis, node)
        points += [] if op is None else [breakpoints.on_op(self._run.analysis, op)]
        self._debugger.set_breakpoints([*points, NONFINITE] if nan else points, on)

    def tensor(self, name: str) -> Array:
        """An input, a weight, or any tensor computed up to here. The array is read-only."""
        path = self._debugger.find_tensor(name).path
        array, note = self._runner.call(partial(self._run.tensor, name, path), moves=False)
        if note == "untaken":
            raise InvalidError(f"the run has not computed {name!r}: its subgraph did not run.")
        if array is None:
            raise InvalidError(f"the run has not computed {name!r} so far. Step past the node that writes it.")
        return array

    def select(self, name: str) -> None:
        """Select a tensor, as a click on it does."""
        self._debugger.document.selection = self._debugger.find_tensor(name)
        self._runner.call(lambda: None, moves=False)

    @property
    def _run(self) -> Run:
        self._debugger.catch_up()
        return self._debugger.run

    def _first_feeds(self, executor: Executor, given: Mapping[str, Any] | None) -> tuple[dict[str, Array], str]:
        feeds, note = seeded_feeds(executor.net, given=given, analysis_at=executor.analysis_at)
        return feeds, f"{assumptions_text(given or {})} {note}".strip()

    @property
    def _path(self) -> GraphPath:
        half = self._debugger.standing.current
        return half.moment.place.path if half else ()

    def _replacing(self, name: str, make: Callable[[Array], Array]) -> Callable[[], None]:
        debugger = self._debugger

        def stored(like: Array) -> Array:
            return replacements.stored(make, like, debugger.quantised(name, self._path, like), debugger.shows_real)

        return partial(self._run.replace, name, stored)

    def _draw(self) -> None:
        with self._debugger.swapping, self.hold_sync():
            self._note = self._debugger.note
            self._panel = messages.panel(self._debugger)

    @command
    def _move(self, how: str) -> None:
        """The browser's commands do not wait, so that Stop can get through."""
        run = self._run
        moves: dict[str, Callable[[], None]] = {
            "step": run.step,
            "half": partial(run.step, half=True),
            "into": run.step_into,
            "out": run.step_out,
            "back": run.back,
            "continue": run.resume,
            "skip": run.skip,
            "restart": run.restart,
            "next": partial(self._debugger.next_frames, 1),
            "play": partial(self._debugger.next_frames, None),
        }
        if how == "reset":
            self._debugger.start_anew().add_done_callback(self._debugger.report_failure)
            return
        if how in ("stop", "restart"):
            self._runner.stop()
        if how != "stop":
            self._debugger.start(moves[how])

    @command
    def _run_to(self, name: str) -> None:
        self._debugger.start(partial(self._run.run_to, frozenset(breakpoints.on_node(self._run.analysis, name))))

    @command
    def _names(self) -> dict[str, list[str]]:
        nodes = [node for _, node in breakpoints.all_nodes(self._run.analysis)]
        return {"node": list(dict.fromkeys(node.name for node in nodes)), "op": sorted({node.op for node in nodes})}

    @command
    def _backends(self) -> dict[str, str | None]:
        return {name: unavailable(name) for name in BACKENDS}

    @command
    def _use_backend(self, name: str) -> None:
        self._debugger.start_anew(backend=name).add_done_callback(self._debugger.report_failure)

    @command
    def _add_breakpoint(self, kind: str, name: str) -> None:
        self.break_on(name if kind == "node" else None, op=name if kind == "op" else None, nan=kind == "nonfinite")

    @command
    def _remove_breakpoint(self, kind: Any, name: str, path: Sequence[Sequence[str]]) -> None:
        self._debugger.set_breakpoints([Breakpoint(kind, name, as_graph_path(path))], False)

    @command
    def _pick(self, kind: Any, name: str, path: Sequence[Sequence[str]]) -> None:
        self._debugger.document.selection = Selection(kind, name, as_graph_path(path))

    @command
    def _replace(self, name: str, source: str, text: str, buffers: Sequence[Buffer] = (b"",)) -> Future[None]:
        makers: dict[str, Callable[[Array], Array]] = {
            "zeros": replacements.zeros,
            "constant": partial(replacements.from_constant, text),
            "values": partial(replacements.from_values, text),
            "file": lambda like: replacements.from_npy(buffers[0]),
            "variable": lambda like: replacements.fitted(variable(text.strip()), like),
        }
        return self._runner.submit(self._replacing(name, makers[source]))

    @command
    def _units(self, name: str) -> str:
        """How the numbers that replace this tensor are read, if it is quantised."""
        run, real = self._run, self._debugger.shows_real
        with self._debugger.swapping:
            array, _ = run.tensor(name, self._path, compute=False)
            quantised = None if array is None else self._debugger.quantised(name, self._path, array)
        if quantised is None:
            return ""
        is_real = not quantised.stores_integers if real is None else real
        return f"as {'real values' if is_real else 'integers'} ({scales_text(quantised.quantization)})"

    @command
    def _take_back(self, place: Mapping[str, Any], tensor: str) -> None:
        where = Place(as_graph_path(place["path"]), tuple(place["iterations"]), place["node"], place["done"])
        self._debugger.start(partial(self._run.take_back, Intervention(where, tensor)))

    def _text(self) -> str:
        self._debugger.catch_up()
        if self.comm is None or self._debugger.busy:
            return f"Stepper on {self._debugger.document.net.name!r}: {'running' if self.comm else 'closed'}"
        return self._runner.call(partial(messages.text, self._debugger, self._note), moves=False)

    def _picture(self) -> Image:
        number, total = messages.progress(self._debugger)
        return text_preview(self._text(), number / max(total, 1))
