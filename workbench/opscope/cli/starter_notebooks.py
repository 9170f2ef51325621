"""Puts notebooks in the user's working folder. A file that is already there is theirs, and is never replaced."""

import json
import os
import re
from pathlib import Path

from opscope_engine.atomic import replacing

FOLDER = "opscope-notebooks"
FIRST_NOTEBOOK = "step_through.ipynb"

STEP_CELL = """\
# Press Shift+Enter to open the model.
import opscope

net = opscope.load({model!r})
feeds = None  # seeded values; for your own, give {{"input name": array}}
bench = opscope.Workbench(net, feeds)
bench"""


def shipped_notebooks() -> list[Path]:
    return [path for path in shipped_files() if path.suffix == ".ipynb"]


def shipped_files() -> list[Path]:
    """The notebooks, and beside them their pins and nbval's settings.

    A wheel has them inside the package; an editable install leaves them at the top of the checkout.
    """
    package = Path(__file__).resolve().parents[1]
    folder = package / "notebooks" if (package / "notebooks").is_dir() else package.parents[1] / "notebooks"
    return sorted(path for path in folder.glob("*") if path.suffix in (".ipynb", ".npz", ".cfg"))


def copy_shipped_notebooks(folder: Path) -> Path:
    """Copy those that are missing, and return the one to read first."""
    folder.mkdir(exist_ok=True)
    for file in shipped_files():
        if not os.path.lexists(folder / file.name):
            _write(folder / file.name, file.read_bytes())
    return folder / FIRST_NOTEBOOK


def write_starter_notebook(folder: Path, model: Path) -> Path:
    """The model's notebook: the one from an earlier visit, or else a new one under a free name."""
    folder.mkdir(exist_ok=True)
    stem = re.sub(r"[^\w-]+", "_", model.stem)[:60]
    reserved = {notebook.name for notebook in shipped_notebooks()}
    path, number = folder / f"{stem}.ipynb", 1
    while os.path.lexists(path) or path.name in reserved:
        if _model_of(path) == str(model):
            return path
        number += 1
        path = folder / f"{stem}-{number}.ipynb"
    _write(path, json.dumps(_starter(model), indent=1).encode())
    return path


def _starter(model: Path) -> dict[str, object]:
    cell: dict[str, object] = {
        "cell_type": "code",
        "id": "workbench",
        "metadata": {},
        "execution_count": None,
        "outputs": [],
        "source": STEP_CELL.format(model=str(model)),
    }
    metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"},
        "opscope": {"model": str(model)},
    }
    return {"cells": [cell], "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}


def _model_of(notebook: Path) -> str | None:
    try:
        return json.loads(notebook.read_bytes())["metadata"]["opscope"]["model"]
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
