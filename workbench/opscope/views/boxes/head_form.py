"""The head that decodes a workbench's outputs, as a form and as Python."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opscope.views.boxes.sources import Found
from opscope_engine.analysis.nms.box_formats import BOX_FORMATS
from opscope_engine.analysis.nms.heads.anchors import ANCHOR_SETS
from opscope_engine.analysis.nms.heads.attempt import ACTIVATIONS
from opscope_engine.analysis.nms.heads.decoding import HEADS, DecodedBoxes, NoHeadFits, checked_head_settings
from opscope_engine.analysis.nms.inputs import Settings, check_choice, checked_candidates
from opscope_engine.errors import InvalidError
from opscope_engine.graph import Analysis
from opscope_engine.graph.structure import parts_of

OWN_FUNCTION = "function"

_FIELDS: dict[str, tuple[str, str, dict[str, str] | None]] = {
    "strides": ("Strides", "The input's pixels for each cell, such as 8, 16, 32", None),
    "anchors": (
        "Anchors",
        f"For each stride a count, or sizes in pixels, such as (16, 32), (64, 128). Or {', '.join(ANCHOR_SETS)}",
        None,
    ),
    "variances": ("Variances", "Those of the centre and of the size, such as 0.1, 0.2", None),
    "box_format": ("Box", "What a box's four numbers are", {k: ", ".join(v.columns) for k, v in BOX_FORMATS.items()}),
    "normalized": ("Units", "What the coordinates count", {"False": "pixels", "True": "0 to 1"}),
    "activation": ("Activation", "What the scores go through", {name: name for name in ACTIVATIONS}),
}


@dataclass(frozen=True, eq=False)
class HeadChoice:
    """What the user has set. The rest is worked out."""

    head: Any = None
    given: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.head is not None and not callable(self.head):
            check_choice("head", self.head, HEADS)
        object.__setattr__(self, "given", checked_head_settings(self.given))


def may_hold_boxes(analysis: Analysis) -> bool:
    """A classifier's outputs have one long axis at most."""
    shapes = [analysis.tensors[name].shape for name in parts_of(analysis.net).outputs if name in analysis.tensors]
    return any(shape is None or sum(size != 1 for size in shape) > 1 or shape[-2:] == (1, 4) for shape in shapes)


def head_name(head: Any) -> str:
    return OWN_FUNCTION if callable(head) else head or ""


def head_options(choice: HeadChoice, found: DecodedBoxes | None) -> dict[str, str]:
    titles = {name: head.title for name, head in HEADS.items()}
    guess = "Work it out" if choice.head or found is None else f"{titles[found.head]} (worked out)"
    own = {OWN_FUNCTION: f"{_function_name(choice.head)}()"} if callable(choice.head) else {}
    return {"": guess} | own | dict(sorted(titles.items(), key=lambda pair: pair[1]))


def question(choice: HeadChoice, misfit: NoHeadFits) -> tuple[str, str]:
    """The title and the text of what the tab asks where nothing fits."""
    if choice.head:
        return "The outputs do not fit this head", f"{misfit.reason[0].upper()}{misfit.reason[1:]}."
    advice = "Choose a head above to learn what it lacks, or give your own function to bench.boxes.decode in a cell."
    return "How does this model encode its boxes?", f"No known head fits {misfit.listing}. {advice}"


def typed_value(name: str, text: str) -> Any:
    check_choice("a head's setting", name, _FIELDS)
    if not text or (text.isidentifier() and name != "normalized"):
        return text or None
    try:
        return ast.literal_eval(text if "," in text else ",".join(text.split()))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise InvalidError(f"cannot read {text!r} as {name}. {_FIELDS[name][1]}") from None


def fields(choice: HeadChoice, found: DecodedBoxes | None) -> list[dict[str, Any]]:
    """While nothing fits, those that may help are offered empty."""
    if callable(choice.head):
        return []
    values = found.settings if found else {"strides": None, "anchors": None, **choice.given}
    return [
        {
            "name": name,
            "label": label,
            "help": help,
            "options": options and list(options.items()),
            "text": _text(values[name]),
            "isGiven": name in choice.given,
        }
        for name, (label, help, options) in _FIELDS.items()
        if name in values
    ]


def as_found(found: DecodedBoxes, has_names: bool) -> Found:
    known = None if callable(found.head) else HEADS[found.head]
    settings = Settings(known.iou_threshold, known.score_threshold) if known else Settings(0.5, 0.3)
    classes = found.classes if has_names or found.classes.any() else None
    return Found(checked_candidates(found.boxes, found.scores, classes), settings, is_decoded=True)


def python_text(found: DecodedBoxes, item: int, settings: Settings) -> str:
    head = _function_name(found.head) if callable(found.head) else repr(found.head)
    stated = [f"{name}={_literal(name, value)}" for name, value in found.settings.items()] + [f"item={item}"] * bool(
        item
    )
    plain = vars(Settings(settings.iou_threshold))
    changed = [f"{name}={_literal(name, value)}" for name, value in vars(settings).items() if value != plain[name]]
    thresholds = [_literal("", settings.iou_threshold), "classes=found.classes", *changed]
    return "\n".join(
        [
            "outputs = opscope.Session(net).run(feeds)",
            _call("found = opscope.decode_boxes", ["net, feeds, outputs", head], stated),
            _call("kept = opscope.nms", ["found.boxes, found.scores", thresholds[0]], thresholds[1:]),
        ]
    )


def _call(start: str, arguments: list[str], keywords: list[str]) -> str:
    line = f"{start}({', '.join(arguments + keywords)})"
    return line if len(line) <= 80 else f"{start}(\n    {', '.join(arguments)},\n    {', '.join(keywords)},\n)"


def _function_name(function: Any) -> str:
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else "head"


def _literal(name: str, value: Any) -> str:
    """An array is too long to write out, so it stands as a variable."""
    if isinstance(value, np.ndarray) and value.ndim:
        return name
    return repr(value.item() if isinstance(value, np.generic | np.ndarray) else value)


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{len(value):,} from Python"
    return ", ".join(map(repr, value)) if isinstance(value, list | tuple) else "" if value is None else str(value)
