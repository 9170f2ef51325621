"""The NMS lab of a workbench. It takes its boxes, thresholds and picture from the stepper's run."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import traitlets

from opscope.state.document import GraphPath
from opscope.state.quantised import quantised
from opscope.state.stepping.breakpoints import Breakpoint
from opscope.state.stepping.debugger import Debugger
from opscope.views.boxes import backdrop, head_form, preprocessing
from opscope.views.boxes import nodes as nms_nodes
from opscope.views.boxes.case import Case
from opscope.views.boxes.head_form import HeadChoice
from opscope.views.boxes.picking import PICKED_SETTINGS, Lacking, Pickers, from_picked, picked_tensors
from opscope.views.boxes.picture import Placement
from opscope.views.boxes.sources import Found, case_of
from opscope.views.boxes.tuning import Tuning
from opscope.views.boxes.widget import NmsLab
from opscope.views.input.drafts import by_name
from opscope.views.view import command, error_text
from opscope_engine.analysis.nms.heads.decoding import DecodedBoxes, NoHeadFits, decoded
from opscope_engine.analysis.nms.heads.outputs import checked_outputs, picture_frame
from opscope_engine.analysis.nms.inputs import checked_candidates
from opscope_engine.data.model_labels import labels_in_upload, without_background
from opscope_engine.errors import OpscopeError, RunStopped
from opscope_engine.graph import Node
from opscope_engine.graph.structure import parts_of
from opscope_engine.tensors import Array

_PICKED, _OUTPUTS = "tensors", "outputs"


class NmsLabOfRun(NmsLab):
    """All that reads the run happens on the runner's thread."""

    _code = traitlets.Unicode().tag(sync=True)
    _trial = traitlets.Any(None).tag(sync=True)
    """`None` where there is no picture to try other preprocessings on."""

    _decoded: DecodedBoxes | None = None

    def __init__(self, debugger: Debugger) -> None:
        super().__init__()
        self._debugger, self._file = debugger, None
        self._pickers, self._tuning, self._head = Pickers(), Tuning(), HeadChoice()
        self._target: tuple[GraphPath, Node] | None = None
        self._seen: tuple[object, list[Array | None]] = (None, [])
        self._decoding: tuple[object, list[Array | None], DecodedBoxes | NoHeadFits] | None = None
        self._judge: tuple[list[str], Callable[[dict[str, Array]], Array]] | None = None
        self._tried: list[preprocessing.Trial] = []
        self._note, self._item = "", 0
        self._fields: list[dict[str, Any]] = []
        self._publish(("Waiting for the run…", "", ""))
        # The debugger looks its selection up again whenever the run comes to rest.
        self._subscribe(debugger, self._follow, "selected")
        self._subscribe(debugger.document, self._follow, "labels")
        self._follow()

    def decode(self, head: Any = None, **settings: Any) -> None:
        """Take the boxes from the model's outputs, with this `head` and these keywords of `opscope.decode_boxes`."""
        self._head = HeadChoice(head, settings)
        self._pickers.choose("from", _OUTPUTS)
        self._debugger.runner.call(self._refresh, moves=False)

    def _release(self) -> None:
        self._seen, self._decoding, self._decoded, self._judge, self._tried = (None, []), None, None, None, []
        super()._release()

    def _follow(self, _change: Any = None) -> None:
        with suppress(OpscopeError):  # The stepper has been closed.
            self._debugger.runner.submit(self._refresh, moves=False)

    @command
    def _choose(self, name: str, value: str) -> None:
        if name != "head":
            self._pickers.choose(name, value)
        elif value != head_form.OWN_FUNCTION:
            self._head = HeadChoice(value or None)
        self._follow()

    @command
    def _set_head(self, name: str, text: str) -> None:
        """A change of one setting leaves the head as it was worked out."""
        head = self._head.head or (self._decoded.head if self._decoded else None)
        self._head = HeadChoice(head, {**self._head.given, name: head_form.typed_value(name, text)})
        self._follow()

    @command
    def _fetch(self) -> None:
        """Run as far as the boxes."""
        run, target = self._debugger.run, self._target
        if target is None:
            self._debugger.start(run.resume)
        else:
            self._debugger.start(lambda: run.run_to(frozenset([Breakpoint("node", target[1].name, target[0])])))

    @command
    def _try_preprocessings(self) -> None:
        self._trial = {"busy": True, "results": []}
        self._debugger.start(self._run_trials, moves=False)

    @command
    def _use_preprocessing(self, place: int) -> None:
        trial, debugger = self._tried[place], self._debugger
        given = by_name(debugger.run.net, debugger.given) | {trial.name: trial.feed}
        debugger.start_anew(given=given).add_done_callback(debugger.report_failure)
        self._fetch()

    def _run_trials(self) -> None:
        run, results = self._debugger.run, []
        try:
            picture = backdrop.picture_source(run, self._debugger.given, self._item)
            if picture and self._judge:
                self._tried = preprocessing.trials(run, self._debugger.backend, picture, *self._judge)
                floor = self._case.sides[0].score_threshold or 0
                results = [trial.message(floor) for trial in self._tried]
        finally:
            self._trial = {"busy": False, "results": results}

    def _take_upload(self, name: str, title: str, data: bytes) -> None:
        self._debugger.document.labels = labels_in_upload(title, data)

    def _show(self, case: Case) -> None:
        with self.hold_sync():
            super()._show(case)
            self._code = head_form.python_text(self._decoded, self._item, case.sides[0]) if self._decoded else ""

    def _refresh(self) -> None:
        self._pickers.offered, self._fields, self._decoded, self._judge, lacking = [], [], None, None, None
        try:
            self._look()
        except Lacking as reason:
            lacking = reason.args
        except RunStopped:
            return
        except Exception as error:
            # Nobody waits for this job, so an error would reach no cell.
            lacking = ("These cannot be shown as boxes", error_text(error), "")
        if lacking and self._seen[1]:
            self._seen, self._decoded = (None, []), None
            self._tuning.put_away(self._case.sides)
            self._load(Case(checked_candidates((), ()), Placement(), (PICKED_SETTINGS,)), None)
        can_try = self._judge and backdrop.fed_picture(self._debugger.run, self._item) is not None
        self._trial = (self._trial or {"busy": False, "results": []}) if can_try else None
        self._publish(lacking)

    def _publish(self, lacking: Sequence[str] | None) -> None:
        self._source = {
            "pickers": self._pickers.offered,
            "fields": self._fields,
            "assumptions": self._decoded.assumptions if self._decoded else [],
            "note": "" if lacking else self._note,
            "lacking": lacking and dict(zip(("title", "text", "offer"), lacking, strict=True)),
        }

    def _look(self) -> None:
        run, pickers = self._debugger.run, self._pickers
        nodes, frame = nms_nodes.nms_nodes(run.analysis), picture_frame(run.net, run.feeds)
        sources = {str(place): node.name for place, (_, node) in enumerate(nodes)}
        if frame and (head_form.may_hold_boxes(run.analysis) or self._head.head):
            sources[_OUTPUTS] = "the outputs"
        sources[_PICKED] = "tensors of my choice"
        source = pickers.pick("from", "From", sources, next(iter(sources)))
        self._target = nodes[int(source)] if source.isdecimal() else None
        path, names = (self._target[0], self._target[1].inputs) if self._target else ((), parts_of(run.net).outputs)
        if source == _PICKED:
            names = picked_tensors(pickers, run.analysis, lambda name: run.tensor(name, (), compute=False)[0])
        arrays = self._tensors(names, path)
        if self._source["lacking"]:
            # The first NMS compiles its kernels, and meanwhile the old reason would be untrue.
            self._source = self._source | {"lacking": {"title": "Sorting out the boxes…", "text": "", "offer": ""}}
        if source == _OUTPUTS:
            assert frame is not None
            found = self._from_outputs(list(names), arrays, frame.batch)
        else:
            found = self._from_tensors(list(names), arrays, path)
        self._present(found, arrays)

    def _present(self, found: Found, arrays: list[Array | None]) -> None:
        """What the user has drawn stays for as long as the boxes and the picture are the same."""
        run, pickers = self._debugger.run, self._pickers
        fed, own = backdrop.fed_picture(run, self._item), backdrop.picture_reading(run, self._debugger.given)
        picture = None if own or fed is None else backdrop.in_true_colours(fed, pickers)
        stated = self._debugger.document.class_names
        names = without_background(stated) if found.settings.rules == "tflite" else stated
        arrays = [*arrays, own.array if own else None]
        subject = pickers.values, self._head, found.candidates.classes is None
        if subject != self._seen[0] or not _same(arrays, self._seen[1]):
            picture, placement = (
                backdrop.backdrop(own) if own else (picture, Placement(picture.size if picture else None))
            )
            case = case_of(found, placement, fed is not None and fed.shape[-1] <= 4, self._target is None)
            self._tuning.put_away(self._case.sides)
            source = tuple(pickers.values.get(name) for name in ("from", "boxes"))
            self._load(replace(case, sides=self._tuning.sides_for(source, case.sides[0]), class_names=names), picture)
            self._seen, self._note, self._trial = (subject, arrays), found.note, None
        elif names != self._case.class_names:
            with self._lock:
                self._show(replace(self._case, class_names=names))

    def _pick_item(self, batch: int) -> int:
        self._item = int(self._pickers.pick("item", "Batch item", {str(item): str(item) for item in range(batch)}, "0"))
        return self._item

    def _from_tensors(self, names: list[str], arrays: list[Array | None], path: GraphPath) -> Found:
        graph, target = self._debugger.run.analysis.inside(path), self._target

        def found_in(arrays: Sequence[Array | None], pickers: Pickers) -> Found:
            real = [_real(graph.tensors.get(name), array) for name, array in zip(names, arrays, strict=True)]
            if target:
                return nms_nodes.from_node(graph, target[1], real, item)
            return from_picked(pickers, real, names[0] == names[1], item)

        item = self._pick_item(nms_nodes.batch_size(arrays))
        found, settled = found_in(arrays, self._pickers), Pickers()
        settled.choices = self._pickers.values
        if not path:
            wanted = [name for name in names if name]
            self._judge = wanted, lambda got: found_in([got.get(name) for name in names], settled).candidates.scores
        return found

    def _from_outputs(self, names: list[str], arrays: list[Array | None], batch: int) -> Found:
        run, choice, item = self._debugger.run, self._head, self._pick_item(batch)

        def decoded_from(outputs: dict[str, Any]) -> DecodedBoxes:
            return decoded(checked_outputs(run.net, run.feeds, outputs, item), choice.head, choice.given)

        def offer_heads(found: DecodedBoxes | None) -> None:
            self._pickers.pick("head", "Head", head_form.head_options(choice, found), head_form.head_name(choice.head))
            self._fields = head_form.fields(choice, found)

        if not self._decoding or self._decoding[0] != (choice, item) or not _same(arrays, self._decoding[1]):
            try:
                self._decoding = (choice, item), arrays, decoded_from(dict(zip(names, arrays, strict=True)))
            except NoHeadFits as misfit:
                self._decoding, self._trial = ((choice, item), arrays, misfit.with_traceback(None)), None
            except Exception:
                offer_heads(None)
                raise
        found = self._decoding[2]
        offer_heads(None if isinstance(found, NoHeadFits) else found)
        if isinstance(found, NoHeadFits):
            raise Lacking(*head_form.question(choice, found), "")
        self._decoded, self._judge = found, (names, lambda outputs: decoded_from(outputs).scores)
        return head_form.as_found(found, bool(self._debugger.document.class_names))

    def _tensors(self, names: Sequence[str], path: GraphPath) -> list[Array | None]:
        run = self._debugger.run
        arrays = [run.tensor(name, path)[0] if name else None for name in names]
        for name, array in zip(names, arrays, strict=True):
            if name and array is None:
                standing = run.standing()
                if standing.status == "failed":
                    raise Lacking("The run failed before the boxes", standing.reason, "")
                offer = f"Run to {self._target[1].name}" if self._target else "Run to the end"
                raise Lacking("The run has not reached the boxes", f"{name!r} is yet to be computed.", offer)
        return arrays

    def _text(self) -> str:
        if lacking := self._source["lacking"]:
            return f"NmsLab: {lacking['title']}"
        return "\n".join([super()._text(), *self._source["assumptions"]])


def _real(info: Any, array: Array | None) -> Array | None:
    both = quantised(array, info.quantization) if info and array is not None else None
    return both.real if both else array


def _same(ours: Sequence[Array | None], theirs: Sequence[Array | None]) -> bool:
    def same(a: Array | None, b: Array | None) -> bool:
        if a is b or a is None or b is None:
            return a is b
        return np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f")

    return len(ours) == len(theirs) and all(map(same, ours, theirs))
