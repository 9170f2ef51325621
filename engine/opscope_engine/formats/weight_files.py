"""Where the file that holds a model's weights may lie."""

import os
from pathlib import Path

from opscope_engine.errors import FormatError
from opscope_engine.formats.hub import cache_stores


class WeightFileError(FormatError):
    """The fault lies beside the model, not in its bytes."""


def weight_file(location: str, model: Path | None) -> Path:
    """The file that `location` names, if it is in the model's folder once all links are followed."""
    if model is None:
        raise WeightFileError(
            f"its values lie in the file {location!r} beside the model; load the model by its path, so that it is found"
        )
    target = Path(os.path.realpath(model.parent / location))
    folders = [model.parent]
    if Path(os.path.abspath(model.parent / location)).is_relative_to(os.path.abspath(model.parent)):
        # In a download cache the model and its weights are both links, into a store elsewhere.
        folders += [Path(os.path.realpath(model)).parent, *cache_stores(model)]
    if not any(target.is_relative_to(os.path.realpath(folder)) for folder in folders):
        raise WeightFileError(f"its values lie in {location!r}, which is outside the model's folder")
    if not target.is_file():
        raise WeightFileError(
            f"its values are expected in the file {location!r} beside the model, which is missing. "
            "Copy or download that file too"
        )
    return target
