"""Pickles name the modules of their classes, so a module that held one in a release still imports by that name."""

import importlib
import sys
from collections.abc import Callable
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "analysis.compare.findings": "analysis.compare.verdict.findings",
    "analysis.compare.mending": "analysis.compare.verdict.mending",
    "analysis.compare.metrics": "analysis.compare.verdict.metrics",
    "analysis.compare.results": "analysis.compare.verdict.results",
    "analysis.nms_explanation": "analysis.nms.explanation",
    "analysis.nms_inputs": "analysis.nms.inputs",
    "formats.boxes": "data.boxes",
    "formats.boxes.found": "data.boxes.found",
    "formats.boxes.reading": "data.boxes.reading",
    "formats.inputs": "data.inputs",
    "formats.inputs.pictures": "data.pictures.files",
    "formats.inputs.reading": "data.inputs.reading",
    "formats.inputs.settings": "data.inputs.settings",
    "formats.inputs.sounds": "data.sounds",
    "formats.inputs.sources": "data.inputs.sources",
}
"""Within this package: the released name, and today's. `tests/released` fails for an entry too few, or too many."""


class MovedModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        return ModuleSpec(name, self) if package == __package__ and rest in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        today = MOVED[module.__name__.partition(".")[2]]
        sys.modules[module.__name__] = importlib.import_module(f"{__package__}.{today}")


def moved_names(today: str, *names: str) -> Callable[[str], object]:
    """The `__getattr__` of a module that is still there, but whose `names` have gone to the module `today`."""

    def find(name: str) -> object:
        if name not in names:
            raise AttributeError(name)
        return getattr(importlib.import_module(f"{__package__}.{today}"), name)

    return find
