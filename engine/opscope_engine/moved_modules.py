"""Pickles name the modules of their classes, so a module that held one in a release still imports by that name."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "analysis.nms_explanation": "analysis.nms.explanation",
    "analysis.nms_inputs": "analysis.nms.inputs",
    "formats.boxes": "data.boxes",
    "formats.boxes.found": "data.boxes.found",
    "formats.inputs": "data.inputs",
    "formats.inputs.reading": "data.inputs.reading",
    "formats.inputs.settings": "data.inputs.settings",
    "ops.nms_rules": "ops.nms.rules",
}
"""Within this package: the released name, and today's."""


class MovedModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        return ModuleSpec(name, self) if package == __package__ and rest in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        today = MOVED[module.__name__.partition(".")[2]]
        sys.modules[module.__name__] = importlib.import_module(f"{__package__}.{today}")
