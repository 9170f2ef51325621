"""The NMS lab: boxes on a picture, thresholds that act live, and each box's fate."""

import os
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import traitlets
from PIL.Image import Image

from opscope.views.boxes import case as nms_case
from opscope.views.boxes import messages
from opscope.views.boxes.case import Case
from opscope.views.boxes.doubts import doubts_of
from opscope.views.boxes.files import OpenFiles, given_files, on_picture
from opscope.views.boxes.opening import BoxOpening
from opscope.views.boxes.picture import Placement, as_picture
from opscope.views.boxes.preview import preview
from opscope.views.previews import png_bytes
from opscope.views.view import Reply, command
from opscope_engine.analysis.nms.explanation import (
    KEPT,
    PAST_MAXIMUM,
    REMOVED,
    NmsExplanation,
    checked_box,
    counted,
    decision_order,
    fate_codes,
    tally,
)
from opscope_engine.analysis.nms.functions import own_copy
from opscope_engine.analysis.nms.inputs import Settings, check_choice, checked_candidates
from opscope_engine.atomic import replacing
from opscope_engine.data.boxes.found import Boxes
from opscope_engine.errors import InvalidError
from opscope_engine.tensors import Array

_UNDO_DEPTH = 50
_LISTED = 12
_MOST_PAST_MAXIMUM = 2000


class NmsLab(BoxOpening):
    """Shows what NMS does to `[N, 4]` boxes, and why. Without boxes, it is a sheet to draw some on.

    `boxes` may be the path of a CSV, COCO JSON or YOLO text file, in which `image_id` chooses among several images.
    `class_names` may be the path of a labels file.

    `settings` are the keywords of `opscope.nms`. `image` is a PIL image, a path or an array. To map the boxes to it:

    - `input_size`: the `(width, height)` at which the model saw the picture, if that is not the picture's own.
    - `letterbox`: "center" or "top_left" if the picture kept its aspect there, and was padded; or "crop".
    - `normalized`: whether coordinates run from 0 to 1 over the input. By default the boxes' range decides.
    """

    _bundle = "boxes"
    _image = traitlets.Bytes().tag(sync=True)
    _scene = traitlets.Dict().tag(sync=True)
    _shown = traitlets.Dict().tag(sync=True)
    _source = traitlets.Any(None).tag(sync=True)

    _selected: int | None

    def __init__(
        self,
        boxes: Any = (),
        scores: Any = None,
        iou_threshold: float = 0.5,
        *,
        classes: Any = None,
        class_names: Any = None,
        image: Any = None,
        image_id: int | str | None = None,
        input_size: Any = None,
        letterbox: str | None = None,
        normalized: bool | None = None,
        **settings: Any,
    ) -> None:
        files = given_files(boxes, class_names, image, image_id, settings.get("box_format"))
        found = boxes if isinstance(boxes, Boxes) else files.boxes
        if found:
            if scores is not None or classes is not None:
                raise InvalidError("a file of boxes has its own scores and classes. Give iou_threshold= by name")
            boxes, scores, classes = found.boxes, found.scores, found.classes
            settings["box_format"] = found.box_format
            normalized = found.normalized if normalized is None else normalized
        elif scores is None and not (isinstance(boxes, tuple) and not boxes):
            raise InvalidError(
                "boxes need scores. If they are already best first, give np.linspace(1, 0.1, len(boxes))"
            )
        candidates = own_copy(checked_candidates(boxes, () if scores is None else scores, classes))
        picture = None if image is None else as_picture(image)
        names = {**(found.class_names if found else {}), **files.class_names}
        case = Case(candidates, Placement(None, False, input_size, letterbox), (Settings(iou_threshold),), names)
        case = on_picture(nms_case.with_settings(case, 0, settings), picture, normalized)
        super().__init__()
        self._case, self._files, self._file = case, files, files.message()
        self._subject = self._revision = 0
        self._visible = {KEPT, REMOVED, PAST_MAXIMUM}
        self._sheets = {}
        self._load(case, picture)

    def _release(self) -> None:
        self._case = Case(checked_candidates((), ()), Placement(), (Settings(0.5),))
        self._files, self._backdrop, self._selected, self._undoable = OpenFiles(), None, None, deque()
        self._sheets = {}
        doubts_of.cache_clear()

    @property
    def kept(self) -> Array:
        """The indices of the boxes that survive, best first."""
        return self.explanation.kept

    @property
    def explanation(self) -> NmsExplanation:
        """The fate of every box, as `explain_nms` gives it."""
        return self._case.explanations[0]

    @property
    def compared(self) -> NmsExplanation | None:
        """The same under the second setting, while there is one."""
        return self._case.explanations[1] if len(self._case.sides) > 1 else None

    @property
    def differences(self) -> Array:
        """The boxes that only one of two compared settings keeps."""
        return self._case.differences.copy()

    @property
    def boxes(self) -> Array:
        """All the boxes in the format and units that they came in, with what was drawn or moved by hand."""
        return self._case.candidates.boxes

    @property
    def picture_boxes(self) -> Array:
        """All the boxes as `x0, y0, x1, y1` in the picture's pixels."""
        return self._case.picture_boxes.copy()

    @property
    def scores(self) -> Array:
        return self._case.candidates.scores

    @property
    def classes(self) -> Array | None:
        return self._case.candidates.classes

    @property
    def settings(self) -> dict[str, Any]:
        """The present keywords: `opscope.nms(lab.boxes, lab.scores, classes=lab.classes, **lab.settings)` is `kept`."""
        return dict(vars(self._case.sides[0]))

    @property
    def warnings(self) -> list[str]:
        """What looks wrong with the boxes, such as their format."""
        return [doubt.text for doubt in self._case.doubts]

    @property
    def selected(self) -> int | None:
        """The box whose fate is on show. Assign to choose another."""
        return self._selected

    @selected.setter
    def selected(self, box: int | None) -> None:
        self._select(box)

    def update(self, **settings: Any) -> None:
        """Change keywords of `opscope.nms`, or `input_size`, `letterbox` or `normalized`."""
        self._adjust(0, settings)

    def compare(self, **settings: Any) -> None:
        """Show a second setting beside the first, which differs from it in these keywords. With none, put it away."""
        with self._lock:
            alone = replace(self._case, sides=self._case.sides[:1])
            self._show(
                nms_case.with_settings(replace(alone, sides=alone.sides * 2), 1, settings) if settings else alone
            )

    def to_png(self, path: str | os.PathLike[str] | None = None) -> bytes:
        """The boxes on their picture as a PNG, which is also written to `path` if one is given."""
        with self._lock:
            png = png_bytes(preview(self._case, self._backdrop, self._selected, self._visible, zoom=2))
        if path is not None:
            with replacing(path) as written:
                written.write(png)
        return png

    def _load(self, case: Case, picture: Image | None, undoable: Iterable[Case | OpenFiles] = ()) -> None:
        """Turn to other boxes, which come with what can be undone on them."""
        with self._lock, self.hold_sync():
            # An SSD without a score threshold has tens of thousands of these, which would hide the picture.
            if np.count_nonzero(fate_codes(case.explanations[0]) == PAST_MAXIMUM) > _MOST_PAST_MAXIMUM:
                self._visible = self._visible - {PAST_MAXIMUM}
            self._subject += 1
            self._undoable = deque(undoable, _UNDO_DEPTH)
            self._selected = None
            self._step: int | None = None
            self._backdrop = picture
            self._image = messages.image_bytes(picture)
            self._show(case)

    def _show(self, case: Case) -> None:
        """Make `case` the present one. If NMS refuses it, nothing changes."""
        steps = max(len(decision_order(told)) if self._step else 0 for told in case.explanations)
        self._revision += case.candidates is not self._case.candidates
        self._case = case
        self._step = self._step and min(self._step, steps)
        if self._selected is not None and self._selected >= len(case):
            self._selected = None
        with self.hold_sync():
            self._scene = messages.scene(case)
            self._shown = messages.shown(case, self._selected, self._step) | {
                "visible": sorted(self._visible),
                "revision": self._revision,
                "subject": self._subject,
                "canUndo": bool(self._undoable),
            }

    def _edit_to(self, case: Case, selected: int | None, undoable: bool = True) -> None:
        _ = case.explanations
        if undoable:
            self._undoable.append(self._case)
        self._selected = selected
        self._show(case)

    @command
    def _adjust(self, side: int, changes: dict[str, Any]) -> None:
        with self._lock:
            self._show(nms_case.with_settings(self._case, min(side, len(self._case.sides) - 1), changes))

    @command
    def _split(self, on: bool) -> None:
        """The second side begins with another IoU threshold, so that there is something to see."""
        threshold = float(self._case.sides[0].iou_threshold)
        self.compare(**({"iou_threshold": round(threshold + (0.2 if threshold <= 0.6 else -0.2), 6)} if on else {}))

    @command
    def _select(self, box: int | None) -> None:
        with self._lock:
            self._selected = None if box is None else checked_box(box, len(self._case))
            self._show(self._case)

    @command
    def _reveal(self, fate: int, on: bool) -> None:
        with self._lock:
            self._visible = self._visible | {fate} if on else self._visible - {fate}
            self._show(self._case)

    @command
    def _play(self, step: int | None, side: int = 0) -> None:
        """Show the algorithm after its first `step` boxes, the last of them selected; or with `None`, its result."""
        with self._lock:
            order = decision_order(self._case.explanations[min(side, len(self._case.sides) - 1)])
            self._step = None if step is None else min(max(step, 0), len(order))
            self._selected = int(order[self._step - 1]) if self._step else None
            self._show(self._case)

    @command
    def _curves(self, against: str) -> list[list[tuple[float, int]]]:
        check_choice("against", against, ("iou_threshold", "score_threshold"))
        case = self._case
        return [nms_case.curve(case, side, against) for side in range(len(case.sides))]

    @command
    def _draw(self, corners: list[float]) -> None:
        with self._lock:
            self._edit_to(nms_case.with_drawn_box(self._case, corners, self._selected), len(self._case))

    @command
    def _move(self, box: int, corners: list[float], continues: bool = False) -> None:
        """`continues` marks all but the first message of a drag, so that the drag is undone as one."""
        with self._lock:
            box = checked_box(box, len(self._case))
            self._edit_to(
                nms_case.with_box(self._case, box, nms_case.as_given(self._case, corners)), box, not continues
            )

    @command
    def _retype(self, box: int, field: int | str, text: str) -> None:
        """Set a box's "score", its "label", or the coordinate with that number."""
        try:
            number = float(text)
        except ValueError:
            raise InvalidError(f"{text!r} is not a number") from None
        with self._lock:
            box = checked_box(box, len(self._case))
            if isinstance(field, str):
                self._edit_to(nms_case.with_box(self._case, box, **{field: number}), box)
            else:
                values = np.where(np.arange(4) == field, np.float64(number), self.boxes[box])
                self._edit_to(nms_case.with_box(self._case, box, values), box)

    @command
    def _delete(self, box: int) -> None:
        with self._lock:
            self._edit_to(nms_case.without_box(self._case, checked_box(box, len(self._case))), None)

    @command
    def _undo(self) -> None:
        with self._lock:
            earlier = self._undoable.pop() if self._undoable else None
            if isinstance(earlier, OpenFiles):
                self._return_to(earlier)
            elif earlier is not None:
                selected = self._selected if len(earlier) == len(self._case) else None
                self._edit_to(replace(self._case, candidates=earlier.candidates, rows=earlier.rows), selected, False)

    @command
    def _png(self) -> Reply:
        return Reply(None, [self.to_png()])

    def _text(self) -> str:
        case = self._case
        lines = [f"NmsLab of {counted(len(case), 'box', 'boxes')}"]
        for settings, told in zip(case.sides, case.explanations, strict=True):
            lines.append(f"{nms_case.described(settings)}: {tally(told)}. Kept: {_listed(told.kept)}")
        if len(case.sides) > 1:
            lines.append(f"Kept by one only: {_listed(case.differences)}")
        if self._selected is not None:
            lines += [told.why(self._selected) for told in case.explanations]
        lines += [case.shortfall] * bool(case.shortfall) + self._files.remarks()
        return "\n".join(lines + [f"Warning: {text}" for text in self.warnings])

    def _picture(self) -> Image | None:
        with self._lock:
            return preview(self._case, self._backdrop, self._selected, self._visible)


def _listed(boxes: Array) -> str:
    return "[" + ", ".join([*map(str, boxes[:_LISTED].tolist()), *["..."] * (len(boxes) > _LISTED)]) + "]"
