"""Puts notebooks in the user's working folder. A file that is already there is theirs, and is never replaced."""

import json
import os
import re
from pathlib import Path

from opscope_engine.atomic import replacing

FOLDER = "opscope-notebooks"
FIRST_NOTEBOOK = "tour.ipynb"

SEEDED = 'None  # seeded values; give your own here, such as "photo.jpg", or in the Input tab'
STEP_CELL = """\
# Press Shift+Enter to open the model.
import opscope

net = opscope.load({model!r}{signature})
feeds = {feeds}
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


def write_starter_notebook(folder: Path, model: Path, feeds: str = SEEDED, signature: str | None = None) -> Path:
    """The notebook from an earlier visit with this model and these feeds, or else a new one under a free name."""
    folder.mkdir(exist_ok=True)
    stem = re.sub(r"[^\w-]+", "_", model.stem)[:60]
    reserved = {notebook.name for notebook in shipped_notebooks()}
    origin = {"model": str(model)} | ({} if feeds == SEEDED else {"feeds": feeds})
    origin |= {} if signature is None else {"signature": signature}
    path, number = folder / f"{stem}.ipynb", 1
    while os.path.lexists(path) or path.name in reserved:
        if _origin_of(path) == origin:
            return path
        number += 1
        path = folder / f"{stem}-{number}.ipynb"
    _write(path, json.dumps(_starter(origin), indent=1).encode())
    return path


def _starter(origin: dict[str, str]) -> dict[str, object]:
    signature = f", signature={origin['signature']!r}" if "signature" in origin else ""
    cell: dict[str, object] = {
        "cell_type": "code",
        "id": "workbench",
        "metadata": {},
        "execution_count": None,
        "outputs": [],
        "source": STEP_CELL.format(model=origin["model"], signature=signature, feeds=origin.get("feeds", SEEDED)),
    }
    metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"},
        "opscope": origin,
    }
    return {"cells": [cell], "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}


def _origin_of(notebook: Path) -> object:
    try:
        return json.loads(notebook.read_bytes())["metadata"]["opscope"]
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
