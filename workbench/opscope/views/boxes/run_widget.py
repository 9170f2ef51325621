"""The NMS lab of a workbench. It takes its boxes, thresholds and picture from the stepper's run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from opscope.state.document import GraphPath
from opscope.state.quantised import quantised
from opscope.state.stepping.breakpoints import Breakpoint
from opscope.state.stepping.debugger import Debugger
from opscope.views.boxes import nodes as nms_nodes
from opscope.views.boxes import sources as nms_sources
from opscope.views.boxes.backdrop import backdrop, picture_reading
from opscope.views.boxes.case import Case
from opscope.views.boxes.doubts import likely_formats, looks_normalised, telling_boxes
from opscope.views.boxes.picture import Placement, as_picture, is_picture_shape
from opscope.views.boxes.sources import Found
from opscope.views.boxes.widget import NmsLab
from opscope.views.view import command, error_text
from opscope_engine.analysis.nms.functions import own_copy
from opscope_engine.analysis.nms.inputs import Candidates, Settings, checked_candidates
from opscope_engine.errors import OpscopeError, RunStopped
from opscope_engine.graph import Node
from opscope_engine.graph.structure import parts_of
from opscope_engine.tensors import Array

_PICKED = "tensors"
_PICKED_SETTINGS = Settings(0.5, score_threshold=0.3)
_DEPENDENTS = {"from": ("item",), "boxes": ("scores", "columns", "item"), "scores": ("columns",)}


class _Lacking(Exception):
    """There are no boxes to show: a title, a text, and the words on the button that helps."""


class NmsLabOfRun(NmsLab):
    """All that reads the run happens on the runner's thread."""

    def __init__(self, debugger: Debugger) -> None:
        super().__init__()
        self._debugger, self._file = debugger, None
        self._choices: dict[str, str] = {}
        self._pickers: list[dict[str, Any]] = []
        self._target: tuple[GraphPath, Node] | None = None
        self._seen: tuple[dict[str, str], list[Array | None]] = ({}, [])
        self._note = ""
        self._source = {
            "pickers": [],
            "note": "",
            "lacking": {"title": "Waiting for the run…", "text": "", "offer": ""},
        }
        # The debugger looks its selection up again whenever the run comes to rest.
        self._subscribe(debugger, self._follow, "selected")
        self._follow()

    def _release(self) -> None:
        self._seen = ({}, [])
        super()._release()

    def _follow(self, _change: Any = None) -> None:
        with suppress(OpscopeError):  # The stepper has been closed.
            self._debugger.runner.submit(self._refresh, moves=False)

    @command
    def _choose(self, name: str, value: str) -> None:
        stale = _DEPENDENTS.get(name, ())
        self._choices = {key: old for key, old in self._choices.items() if key not in stale} | {name: value}
        self._follow()

    @command
    def _fetch(self) -> None:
        """Run as far as the boxes."""
        run, target = self._debugger.run, self._target
        if target is None:
            self._debugger.start(run.resume)
        else:
            self._debugger.start(lambda: run.run_to(frozenset([Breakpoint("node", target[1].name, target[0])])))

    def _refresh(self) -> None:
        self._pickers, lacking = [], None
        try:
            self._look()
        except _Lacking as reason:
            lacking = reason.args
        except RunStopped:
            return
        except Exception as error:
            # Nobody waits for this job, so an error would reach no cell.
            lacking = ("These cannot be shown as boxes", error_text(error), "")
        if lacking and self._seen[1]:
            self._seen = ({}, [])
            self._load(Case(checked_candidates((), ()), Placement(), (_PICKED_SETTINGS,)), None)
        self._source = {
            "pickers": self._pickers,
            "note": "" if lacking else self._note,
            "lacking": lacking and dict(zip(("title", "text", "offer"), lacking, strict=True)),
        }

    def _pick(self, name: str, label: str, options: dict[str, str], default: str, always: bool = False) -> str:
        """The user's choice, or the default. Where there is something to choose, the view offers it."""
        chosen = self._choices.get(name)
        value = chosen if chosen in options else default
        if always or len(options) > 1:
            self._pickers.append({"name": name, "label": label, "options": list(options.items()), "value": value})
        return value

    def _look(self) -> None:
        analysis = self._debugger.run.analysis
        nodes = nms_nodes.nms_nodes(analysis)
        sources = {str(place): node.name for place, (_, node) in enumerate(nodes)} | {_PICKED: "tensors of my choice"}
        source = self._pick("from", "From", sources, next(iter(sources)))
        self._target = None if source == _PICKED else nodes[int(source)]
        path, names = (self._target[0], self._target[1].inputs) if self._target else ((), self._picked_tensors())
        arrays = self._tensors(names, path)
        if self._source["lacking"]:
            # The first NMS compiles its kernels, and meanwhile the old reason would be untrue.
            self._source = self._source | {"lacking": {"title": "Sorting out the boxes…", "text": "", "offer": ""}}
        real = [self._real(name, path, array) for name, array in zip(names, arrays, strict=True)]
        items = {str(item): str(item) for item in range(nms_nodes.batch_size(real))}
        item = int(self._pick("item", "Batch item", items, "0"))
        if self._target:
            found = nms_nodes.from_node(analysis.inside(path), self._target[1], real, item)
        else:
            found = self._from_picked(real, names[0] == names[1], item)
        fed, own = self._fed_picture(item), picture_reading(self._debugger.run, self._debugger.given)
        picture = None if own or fed is None else self._in_true_colours(fed)

        # What the user has set or drawn stays for as long as the boxes and the picture are the same.
        arrays.append(own.array if own else None)
        choices = {picker["name"]: picker["value"] for picker in self._pickers}
        if choices != self._seen[0] or not _same(arrays, self._seen[1]):
            picture, placement = backdrop(own) if own else (picture, Placement(picture.size if picture else None))
            self._load(self._case_of(found, placement, fed is not None and fed.shape[-1] <= 4), picture)
            self._seen, self._note = (choices, arrays), found.note

    def _picked_tensors(self) -> tuple[str, str]:
        analysis = self._debugger.run.analysis

        def listed(names: Sequence[str]) -> dict[str, str]:
            return {name: f"{name}  {analysis.tensors[name]}" for name in names}

        names = nms_sources.box_tensors(analysis)
        if not names:
            text = "It has no NMS node, and no tensor shaped like boxes, [N, 4]. For boxes that you decode yourself, "
            raise _Lacking("This model has no boxes", text + "use opscope.NmsLab(boxes, scores) in a cell.", "")
        outputs = [name for name in names if name in parts_of(analysis.net).outputs]
        obvious = outputs[0] if len(outputs) == 1 else ""
        boxes = self._pick("boxes", "Boxes", {"": "choose…"} | listed(names), obvious)
        if not boxes:
            text = "Choose a tensor of decoded boxes above. If the model leaves the decoding to you, give your boxes "
            raise _Lacking("Which tensor holds the boxes?", text + "to opscope.NmsLab(boxes, scores) in a cell.", "")
        names = nms_sources.score_tensors(analysis, boxes)
        if not names:
            raise _Lacking("There are no scores", f"No other tensor has a row or column for each box of {boxes!r}.", "")
        return boxes, self._pick("scores", "Scores", listed(names), names[0], always=True)

    def _tensors(self, names: Sequence[str], path: GraphPath) -> list[Array | None]:
        run = self._debugger.run
        arrays = [run.tensor(name, path)[0] if name else None for name in names]
        for name, array in zip(names, arrays, strict=True):
            if name and array is None:
                standing = run.standing()
                if standing.status == "failed":
                    raise _Lacking("The run failed before the boxes", standing.reason, "")
                offer = f"Run to {self._target[1].name}" if self._target else "Run to the end"
                raise _Lacking("The run has not reached the boxes", f"{name!r} is yet to be computed.", offer)
        return arrays

    def _real(self, name: str, path: GraphPath, array: Array | None) -> Array | None:
        info = self._debugger.run.analysis.inside(path).tensors.get(name)
        both = quantised(array, info.quantization) if info and array is not None else None
        return both.real if both else array

    def _from_picked(self, arrays: Sequence[Any], joined: bool, item: int) -> Found:
        boxes, scores = nms_sources.tables(arrays[0], arrays[1], item)
        columns = nms_sources.likely_columns(scores, joined)
        if scores.shape[1] > 1:
            columns = self._pick("columns", "Columns", nms_sources.COLUMNS, columns)
        return nms_sources.from_tables(boxes, scores, columns, _PICKED_SETTINGS)

    def _fed_picture(self, item: int) -> Array | None:
        run = self._debugger.run
        for name in run.analysis.net.inputs:
            array = run.tensor(name, ())[0]
            if array is not None and array.dtype.kind in "iuf" and is_picture_shape(array.shape):
                return array[min(item, len(array) - 1)]
        return None

    def _in_true_colours(self, fed: Array) -> Image.Image:
        """Nothing in a model says BGR. OpenCV's users feed it unscaled, and most photos have more red than blue."""
        picture = as_picture(fed)
        if 3 not in (len(fed), fed.shape[-1]):
            return picture
        first, _, last = np.asarray(picture).mean(axis=(0, 1))
        likely = "BGR" if fed.dtype.kind == "f" and fed.max() > 16 and last > first else "RGB"
        order = self._pick("colours", "Picture", {"RGB": "RGB", "BGR": "BGR"}, likely)
        return picture if order == "RGB" else Image.merge("RGB", picture.split()[::-1])

    def _case_of(self, found: Found, placement: Placement, channels_last: bool) -> Case:
        candidates: Candidates = own_copy(found.candidates)
        telling = telling_boxes(candidates, found.settings.score_threshold)
        if placement.picture_size:
            placement = replace(placement, normalized=looks_normalised(telling))
        # NMS works whichever axis is first. Models from TensorFlow, which are fed NHWC, have y first.
        box_format = found.settings.box_format
        if not found.states_axes:
            box_format = "yxyx" if channels_last and box_format == "xyxy" else box_format
            likely = likely_formats(telling, box_format, placement.frame)[0]
            if self._target is None or sorted(likely) == sorted(box_format):
                box_format = likely
        names = nms_sources.stated_class_names(parts_of(self._debugger.run.analysis.net).metadata)
        return Case(candidates, placement, (replace(found.settings, box_format=box_format),), names, found.rows)

    def _text(self) -> str:
        lacking = self._source["lacking"]
        return f"NmsLab: {lacking['title']}" if lacking else super()._text()


def _same(ours: Sequence[Array | None], theirs: Sequence[Array | None]) -> bool:
    def same(a: Array | None, b: Array | None) -> bool:
        return a is b or (a is not None and b is not None and np.array_equal(a, b, equal_nan=True))

    return len(ours) == len(theirs) and all(map(same, ours, theirs))
