"""The menus above a workbench's boxes, and the tensors that a user picks in them."""

from collections.abc import Callable, Sequence
from typing import Any

from opscope.views.boxes import sources
from opscope.views.boxes.sources import Found
from opscope_engine.analysis.nms.inputs import Settings
from opscope_engine.graph import Analysis
from opscope_engine.graph.structure import parts_of
from opscope_engine.tensors import Array

PICKED_SETTINGS = Settings(0.5, score_threshold=0.3)

_DEPENDENTS = {"from": ("item",), "boxes": ("scores", "columns", "item"), "scores": ("columns",)}


class Lacking(Exception):
    """There are no boxes to show: a title, a text, and the words on the button that helps."""


class Pickers:
    """What the user has chosen, and the menus that the latest look at the run has offered."""

    def __init__(self) -> None:
        self.choices: dict[str, str] = {}
        self.offered: list[dict[str, Any]] = []

    @property
    def values(self) -> dict[str, str]:
        return {picker["name"]: picker["value"] for picker in self.offered}

    def choose(self, name: str, value: str) -> None:
        stale = _DEPENDENTS.get(name, ())
        self.choices = {key: old for key, old in self.choices.items() if key not in stale} | {name: value}

    def pick(self, name: str, label: str, options: dict[str, str], default: str, always: bool = False) -> str:
        """The user's choice, or the default. Where there is something to choose, the view offers it."""
        chosen = self.choices.get(name)
        value = chosen if chosen in options else default
        if always or len(options) > 1:
            self.offered.append({"name": name, "label": label, "options": list(options.items()), "value": value})
        return value


def picked_tensors(pickers: Pickers, analysis: Analysis, value_of: Callable[[str], Array | None]) -> tuple[str, str]:
    def listed(names: Sequence[str]) -> dict[str, str]:
        return {name: f"{name}  {analysis.tensors[name]}" for name in names}

    names = sources.box_tensors(analysis)
    if not names:
        text = "It has no NMS node, and no tensor shaped like boxes, [N, 4]. For boxes that you decode yourself, "
        raise Lacking("This model has no boxes", text + "use opscope.NmsLab(boxes, scores) in a cell.", "")
    outputs = [name for name in names if name in parts_of(analysis.net).outputs]
    obvious = outputs[0] if len(outputs) == 1 else ""
    boxes = pickers.pick("boxes", "Boxes", {"": "choose…"} | listed(names), obvious)
    if not boxes:
        raise Lacking("Which tensor holds the boxes?", "Choose a tensor of decoded boxes above.", "")
    names = sources.score_tensors(analysis, boxes, value_of)
    if not names:
        raise Lacking("There are no scores", f"No other tensor has a row or column for each box of {boxes!r}.", "")
    return boxes, pickers.pick("scores", "Scores", listed(names), names[0], always=True)


def from_picked(pickers: Pickers, arrays: Sequence[Any], joined: bool, item: int) -> Found:
    boxes, scores = sources.tables(arrays[0], arrays[1], item)
    columns = sources.likely_columns(scores, joined)
    if scores.shape[1] > 1:
        columns = pickers.pick("columns", "Columns", sources.COLUMNS, columns)
    return sources.from_tables(boxes, scores, columns, PICKED_SETTINGS)
