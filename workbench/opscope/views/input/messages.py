"""The settings of the Input tab, as the browser gets them. `frontend/src/input/messages.ts` has the same shapes."""

from typing import Any

from opscope.views.input.drafts import Draft
from opscope_engine.data.inputs.quantizing import is_quantizable
from opscope_engine.data.inputs.reading import Reading
from opscope_engine.data.inputs.settings import APPLICABLE, number_text
from opscope_engine.data.inputs.shaping import open_axes
from opscope_engine.data.pictures.shapes import layouts_for
from opscope_engine.tensors import Quantization, TensorInfo

_WORDS = {
    "fit": ("Fit", "How the picture gets the input's size"),
    "fill": ("Bars", "The grey of the letterbox's bars, from 0 to 255"),
    "size": ("Size", "Width × height, where the model leaves them open"),
    "channels": ("Colours", "The order of the channels. Models that were trained with OpenCV or Caffe take BGR"),
    "layout": ("Layout", "The order of the axes: batch (N), channels, height and width"),
    "values": ("Values", "What black and white become. Each choice stands for a mean and a scale"),
    "mean": ("Mean", "(pixel − mean) × scale, for pixels from 0 to 255. One number, or one for each channel in turn"),
    "scale": ("Scale", "(pixel − mean) × scale. One number, or one for each channel; 1/255 is a number too"),
    "key": ("Array", "Which of the file's arrays to use"),
    "dtype": ("Type", "The type of the values in a raw file"),
    "sample_rate": ("Rate", "The samples a second that the model works at. The sound is resampled to it"),
    "shape": ("Shape", "The sizes that the values fill, the last first. One may be -1"),
    "quantization": ("Quantise", "A scale and a zero point, for real = scale × (stored − zero point); or none"),
}
_RAW_TYPES = ("uint8", "int8", "int16", "uint16", "int32", "int64", "float16", "float32", "float64")
_CHOICES = {
    "fit": {
        "stretch": "Stretch",
        "crop": "Crop the centre",
        "letterbox": "Letterbox",
        "letterbox_top_left": "Letterbox, top left",
    },
    "channels": {"RGB": "RGB", "BGR": "BGR", "gray": "Grey"},
    "values": {"0..1": "0 to 1", "-1..1": "−1 to 1", "0..255": "0 to 255", "imagenet": "ImageNet"},
    "dtype": {"": "From the file or input"} | {name: f"Raw {name}" for name in _RAW_TYPES},
}


def fields(draft: Draft, info: TensorInfo, accepted: TensorInfo, reading: Reading | None) -> list[dict[str, Any]]:
    """`reading` is `None` if the draft does not fit. The form must then still show what can mend it."""
    made = reading.made if reading else draft.settings
    assumed = {setting for setting, _ in reading.assumed} if reading else set()
    rows = []
    for setting in APPLICABLE[draft.source.kind]:
        stated, used = getattr(draft.settings, setting), getattr(made, setting)
        if stated is None and not _is_worth_offering(setting, draft, info, accepted):
            continue
        label, help = _WORDS[setting]
        row = {"name": setting, "label": label, "help": help, "assumed": setting in assumed}
        options = _options(setting, draft, info)
        if options is None:
            hint = _text(setting, info.quantization if setting == "quantization" else used)
            rows.append(row | {"options": None, "value": _text(setting, stated), "hint": hint or _blank(setting)})
            continue
        value = used or ""
        if value not in options:
            options = {value: value or _unchosen(setting, draft)} | options
        rows.append(row | {"options": list(options.items()), "value": value, "hint": ""})
    return rows


def _is_worth_offering(setting: str, draft: Draft, info: TensorInfo, accepted: TensorInfo) -> bool:
    if setting == "size":
        # Past the batch, an open axis; or a picture in one row.
        return accepted.shape is None or len(accepted.shape) < 3 or bool(open_axes(accepted.shape[-3:]))
    if setting == "fill":
        return str(draft.settings.fit).startswith("letterbox")
    if setting == "key":
        return isinstance(draft.source.content, dict)
    return is_quantizable(info) if setting == "quantization" else True


def _options(setting: str, draft: Draft, info: TensorInfo) -> dict[str, str] | None:
    if setting == "layout":
        return {layout: layout for layout in layouts_for(info.shape)}
    if setting == "key" and isinstance(draft.source.content, dict):
        return {key: key for key in draft.source.content}
    return _CHOICES.get(setting)


def _unchosen(setting: str, draft: Draft) -> str:
    if setting == "values":
        return "Mean and scale" if draft.settings.mean or draft.settings.scale else "Input's range"
    return "By the input's name" if setting == "key" else "Automatic"


def _blank(setting: str) -> str:
    return {"quantization": "none", "sample_rate": "the file's", "shape": "the input's"}.get(setting, "")


def _text(setting: str, value: Any) -> str:
    if isinstance(value, Quantization):
        return f"{value.scale[0]:.7g}, {value.zero_point[0]}" if len(value.scale) == 1 else "for each channel"
    if isinstance(value, tuple):
        numbers = [number_text(number) if isinstance(number, float) else str(number) for number in value]
        return (" × " if setting == "size" else ", ").join(numbers)
    return "" if value is None else "none" if value is False else str(value)
