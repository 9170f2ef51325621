"""An output's answer, as `frontend/src/inspector/answer.ts` draws it and as text."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from opscope.state.statistics import short_text
from opscope.views.boxes.messages import colour_number
from opscope.views.boxes.preview import COLOURS
from opscope_engine.analysis.answers import Answer, Classes, Mask, Waveform
from opscope_engine.data.model_labels import lined_up
from opscope_engine.tensors import Array

TITLES = {Classes: "Top classes", Mask: "Mask", Waveform: "Waveform"}

_LISTED = 8
_LARGEST_SIDE = 640
_TINT = 0.55
_WAVE_COLUMNS = 600
_RULES = {
    "probabilities": "On where the value is above 0.5.",
    "logits": "On where the value is above 0.",
    "classes": "Each pixel has its best class.",
    "labels": "",
}


def message(answer: Answer, row: int, names: Mapping[int, str], picture: Image.Image | None) -> dict[str, Any]:
    shown: dict[str, Any] = {"row": row, "rows": answer.rows}
    if isinstance(answer, Classes):
        best, remarks = answer.top(row, names, _LISTED)
        ranked = [
            {
                "label": each.label,
                "name": each.name,
                "score": float(each.probability),
                "value": short_text(each.value) if answer.are_logits else "",
                "index": each.index,
            }
            for each in best
        ]
        return shown | {"classes": ranked, "remark": " ".join(remarks)}
    if isinstance(answer, Mask):
        labels = answer.labels(row)
        areas, remark = _areas(answer, labels, names)
        remark = f"{_RULES[answer.kind]} {remark}".strip()
        return shown | {"mask": {"png": _overlay(labels, picture), "areas": areas}, "remark": remark}
    samples = answer.samples(row).astype(np.float64)
    starts = np.unique(np.linspace(0, len(samples), _WAVE_COLUMNS, endpoint=False).astype(int))
    peak = float(np.abs(samples).max())
    envelope = np.stack([pick.reduceat(samples, starts) for pick in (np.minimum, np.maximum)], axis=1) / (peak or 1)
    wave = {"envelope": envelope.astype("<f4").tobytes(), "length": len(samples), "peak": short_text(peak, 3)}
    return shown | {"wave": wave, "remark": ""}


def answer_text(answer: Answer, row: int, names: Mapping[int, str]) -> str:
    if isinstance(answer, Classes):
        listed = [f"{each.name or each.label} {each.probability:.1%}" for each in answer.top(row, names)[0]]
    elif isinstance(answer, Mask):
        listed = [f"{area['name']} {area['share']:.1%}" for area in _areas(answer, answer.labels(row), names)[0]]
    else:
        listed = [f"{len(answer.samples(row)):,} samples"]
    return f"{TITLES[type(answer)]}: {', '.join(listed)}"


def _areas(mask: Mask, labels: Array, names: Mapping[int, str]) -> tuple[list[dict[str, Any]], str]:
    """The largest, and a remark on the names."""
    present, counts = np.unique(labels, return_counts=True)
    remark = ""
    if mask.kind == "classes":
        names, remark = lined_up(names, mask.values.shape[3])
    elif mask.kind != "labels":
        names = {0: "off", 1: names[0] if len(names) == 1 and 0 in names else "on"}
    areas = [
        {
            "name": names.get(label, f"class {label}"),
            "share": int(count) / labels.size,
            "colour": COLOURS[colour_number(label - 1)] if label else None,
        }
        for count, label in sorted(zip(counts, present.tolist(), strict=True), reverse=True)[:_LISTED]
    ]
    return areas, remark


def _colours(labels: Array) -> Array:
    return np.asarray(np.array([ImageColor.getrgb(colour) for colour in COLOURS], np.uint8)[colour_number(labels - 1)])


def _overlay(labels: Array, picture: Image.Image | None) -> bytes:
    """Class 0 is left clear, as the background."""
    below = picture.copy() if picture else Image.new("RGB", labels.shape[::-1], "#303030")
    below.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    tint = np.dstack([_colours(labels), np.where(labels == 0, 0, 255 * (_TINT if picture else 1)).astype(np.uint8)])
    above, file = Image.fromarray(tint).resize(below.size, Image.Resampling.NEAREST), io.BytesIO()
    below.paste(above, mask=above)
    below.save(file, format="PNG", compress_level=1)
    return file.getvalue()
