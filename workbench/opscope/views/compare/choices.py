"""What the Compare tab offers to compare against, and what a choice there stands for."""

import os
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from opscope.views.editor.storage import typed_path
from opscope.views.notebook_variables import plain_variables, variable
from opscope_engine.analysis.compare.alignment.readings import LAYOUTS
from opscope_engine.analysis.compare.options import PRECISIONS
from opscope_engine.analysis.compare.pytorch.side import is_module
from opscope_engine.analysis.compare.runtimes.peers import RUNTIMES
from opscope_engine.backends import BACKENDS, unavailable
from opscope_engine.errors import InvalidError
from opscope_engine.graph import Net
from opscope_engine.optional import install_command, missing
from opscope_engine.units import counted

MOST_PATHS = 50
MOST_ENTRIES_READ = 20_000


def choices(net: Net, backend: str) -> dict[str, Any]:
    """An offer's `obstacle` says why it cannot be taken."""
    variables = {name: _variable_note(value, net) for name, value in plain_variables().items()}
    return {
        "backends": [
            _offer(name, f"Run the same net on {name}", unavailable(name)) for name in BACKENDS if name != backend
        ],
        "runtimes": [_offer(name, f"Run the same net in {name}", _not_installed(name)) for name in RUNTIMES],
        "variables": [_offer(name, note) for name, note in sorted(variables.items()) if note],
        "precisions": PRECISIONS,
        "layouts": tuple(LAYOUTS),
    }


def chosen(kind: str, name: str) -> Any:
    """The `against` of a choice. A file may be called `cpu`, so paths are no strings."""
    if kind == "path":
        return typed_path(name.strip())
    if kind == "variable":
        return variable(name)
    if name not in (*BACKENDS, *RUNTIMES):
        raise InvalidError(f"there is no backend or runtime {name!r}")
    return name


def completions(typed: str) -> list[str]:
    """The paths that begin as typed. A folder's ends in a separator."""
    folder, start = os.path.split(typed)
    try:
        with os.scandir(os.path.expanduser(folder) or ".") as entries:
            found = [entry for entry in islice(entries, MOST_ENTRIES_READ) if _completes(entry.name, start)]
            names = sorted(entry.name + os.sep * entry.is_dir() for entry in found)
    except (OSError, ValueError):
        return []
    return [os.path.join(folder, name) for name in names[:MOST_PATHS]]


def _completes(name: str, start: str) -> bool:
    is_noise = name.startswith((".", "__")) or name.endswith((".ipynb", ".py"))
    return name.isprintable() and name.lower().startswith(start.lower()) and not is_noise


def _offer(name: str, note: str, obstacle: str | None = None) -> dict[str, Any]:
    return {"name": name, "note": note, "obstacle": obstacle}


def _not_installed(runtime: str) -> str | None:
    module = RUNTIMES[runtime].module
    return missing(module) and f"not installed: {install_command(module)}"


def _variable_note(value: Any, net: Net) -> str:
    """What a variable holds, if that is worth comparing with. The net itself and its feeds are not."""
    if isinstance(value, Net):
        return "" if value is net else f"A net of {counted(len(value.nodes), 'node')}"
    if is_module(value):
        return f"A PyTorch module, {type(value).__name__}"
    if isinstance(value, np.lib.npyio.NpzFile):
        return counted(len(value), "tensor")
    if isinstance(value, Mapping) and not value.keys() <= net.inputs.keys():
        are_tensors = all(isinstance(key, str) and hasattr(item, "__array__") for key, item in value.items())
        return counted(len(value), "tensor") if are_tensors else ""
    return ""
