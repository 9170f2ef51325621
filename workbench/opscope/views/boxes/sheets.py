"""The boxes of one image of one file, with what was done to them by hand. A lab keeps those that it has left."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from opscope.views.boxes.case import Case
from opscope.views.boxes.files import OpenFiles
from opscope_engine.data.boxes.found import Boxes


@dataclass(frozen=True, eq=False)
class Sheet:
    case: Case
    undoable: deque[Case | OpenFiles]
    """Earlier boxes, or the files that were open before this one was."""
    origin: Boxes | None


def sheet_key(files: OpenFiles) -> Hashable:
    """The same again when a file is opened again, unless its boxes have changed."""
    boxes, place = files.boxes, (files.titles.get("boxes"), files.image)
    class_column = files.source.columns.get("class") if files.source else None
    return boxes and (*place, class_column, boxes.boxes.tobytes(), boxes.scores.tobytes())


def renumbered(sheet: Sheet, origin: Boxes | None) -> Sheet:
    """A labels file numbers the classes that a file of boxes gives as words."""
    old = sheet.origin
    if old is None or origin is None or old.classes is None or origin.classes is None:
        return sheet
    numbers = dict(zip(old.classes.tolist(), origin.classes.tolist(), strict=True))

    def moved(case: Case) -> Case:
        if case.candidates.classes is None or all(before == after for before, after in numbers.items()):
            return case
        classes = np.array([numbers.get(label, label) for label in case.candidates.classes.tolist()], np.int64)
        classes.flags.writeable = False
        return replace(case, candidates=replace(case.candidates, classes=classes))

    steps = (moved(step) if isinstance(step, Case) else step for step in sheet.undoable)
    return Sheet(moved(sheet.case), deque(steps, sheet.undoable.maxlen), origin)
