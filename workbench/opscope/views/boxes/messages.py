"""A case as the browser gets it. `frontend/src/boxes/messages.ts` has the same shapes."""

import io
from dataclasses import asdict
from typing import Any

import numpy as np
from PIL import Image

from opscope.views.boxes.case import Case, described
from opscope_engine.analysis.nms.box_formats import BOX_FORMATS
from opscope_engine.analysis.nms.explanation import FATES, decision_order, fate_codes, rival
from opscope_engine.ops.nms.rules import RULES

_LARGEST_SIDE = 2560
_LOSSLESS_PIXELS = 512 * 512


def image_bytes(picture: Image.Image | None) -> bytes:
    if picture is None:
        return b""
    sent, file = picture.copy(), io.BytesIO()
    sent.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    sent.save(file, format="PNG" if sent.width * sent.height <= _LOSSLESS_PIXELS else "JPEG", quality=90)
    return file.getvalue()


def scene(case: Case) -> dict[str, Any]:
    """What does not depend on the thresholds."""
    classes = case.candidates.classes
    labels, members = np.unique(np.zeros(len(case), int) if classes is None else classes, return_inverse=True)
    return {
        "pictureSize": case.placement.picture_size,
        "corners": case.picture_boxes.astype("<f4").tobytes(),
        "members": members.astype("<i4").tobytes(),
        "classes": [
            {"name": "" if classes is None else case.class_name(label), "colour": colour_number(label)}
            for label in labels.tolist()
        ],
        "scoreRange": case.score_range,
    }


def colour_number(label: Any) -> Any:
    """A place in the ten colours. Neighbouring classes differ, and so do those that are ten apart."""
    return (label + label // 10) % 10


def shown(case: Case, selected: int | None, step: int | None) -> dict[str, Any]:
    placement = case.placement
    return {
        "sides": [_side(case, side, selected, step is not None) for side in range(len(case.sides))],
        "differences": case.differences.astype("<i4").tobytes(),
        "selected": None if selected is None else _selected(case, selected),
        "step": step,
        "hasClasses": case.candidates.classes is not None,
        "placement": {
            "normalized": bool(placement.normalized),
            "input_size": placement.input_size,
            "letterbox": placement.letterbox,
        },
        "isDecoded": case.is_decoded,
        "shortfall": case.shortfall,
        "doubts": [asdict(doubt) for doubt in case.doubts],
        "rules": {name: rules.title for name, rules in RULES.items()},
        "formats": {name: ", ".join(known.columns) for name, known in BOX_FORMATS.items()},
    }


def _side(case: Case, side: int, selected: int | None, playing: bool) -> dict[str, Any]:
    explanation, settings = case.explanations[side], case.sides[side]
    codes = fate_codes(explanation)
    nearest = None if selected is None else rival(explanation, selected)
    return {
        "settings": {name: _plain(value) for name, value in vars(settings).items()},
        "summary": described(settings),
        "fates": codes.tobytes(),
        "counts": np.bincount(codes, minlength=len(FATES)).tolist(),
        "kept": explanation.kept.astype("<i4").tobytes(),
        "scores": explanation.scores.astype("<f4").tobytes(),
        "order": decision_order(explanation).astype("<i4").tobytes() if playing else None,
        "why": None if selected is None else explanation.why(selected),
        "rival": nearest and {"box": nearest[0], "iou": f"{nearest[1]:.2f}"},
        "victims": [] if selected is None else np.flatnonzero(explanation.suppressors == selected)[:500].tolist(),
    }


def _plain(value: Any) -> Any:
    """JSON has no NumPy numbers, and no infinity."""
    value = value.item() if isinstance(value, np.generic | np.ndarray) else value
    return float(f"{np.nan_to_num(np.float32(value)):.7g}") if isinstance(value, float) else value


def _selected(case: Case, box: int) -> dict[str, Any]:
    candidates = case.candidates
    label = None if candidates.classes is None else int(candidates.classes[box])
    return {
        "box": box,
        "row": None if case.rows is None or case.rows[box] < 0 else int(case.rows[box]),
        "values": [f"{value:.5g}" for value in candidates.boxes[box]],
        "columns": BOX_FORMATS[case.box_format].columns,
        "score": f"{candidates.scores[box]:.3g}",
        "label": None if label is None else str(label),
        "className": case.class_names.get(label) if label is not None else None,
    }
