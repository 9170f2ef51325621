"""The module, made ready to give its tensors for our feeds."""

import sys
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opscope_engine.analysis.compare.alignment.readings import Given
from opscope_engine.analysis.compare.cache import Cache
from opscope_engine.analysis.compare.pytorch.trace import Trace
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.verdict.findings import SUSPECT, Finding
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.errors import FeedError, RunStopped
from opscope_engine.tensors import Array

_TRAINING = "the module is in training mode; it is run in evaluation mode, as an export is, and then put back"


def is_module(value: Any) -> bool:
    """Whoever has a module has imported PyTorch."""
    return isinstance(value, getattr(sys.modules.get("torch.nn"), "Module", ()))


def module_label(module: Any) -> str:
    return f"the PyTorch module {type(module).__name__}"


class Module:
    wiring = None
    runner = None
    runs_on = None

    def __init__(self, ours: Wiring, module: Any) -> None:
        self.label, self._ours, self._module = module_label(module), ours, module
        self.notes = [_TRAINING] if any(each.training for each in module.modules()) else []
        if self.notes:
            warnings.warn(_TRAINING, stacklevel=5)

    def tensors(self, feeds: Mapping[str, Array], watch: Watch, cache: Cache) -> tuple[Mapping[str, Given], list[str]]:
        from opscope_engine.analysis.compare.pytorch.recording import record

        watch.tell("the other side", 0, 1)
        inputs = {name: self._ours.values(name, feeds[name]) for name in self._ours.net.inputs}
        arrays = {
            name: each.real().astype(np.float32) if each.quantization else each.stored for name, each in inputs.items()
        }
        forms = [arrays]
        if any(self._ours.domains) and any(array.ndim > 2 for array in arrays.values()):
            # A converter may have moved the channels to the end.
            forms.append({name: np.moveaxis(each, -1, 1) if each.ndim > 2 else each for name, each in arrays.items()})
        errors = []
        for form in forms:
            try:
                trace = record(self._module, form, watch)
            except RunStopped:
                raise
            except Exception as error:
                errors.append(error)
            else:
                trace.update({name: Given(values) for name, values in inputs.items()})
                return trace, []
        first = errors[0]
        raise FeedError(f"{self.label} cannot run on these feeds: {type(first).__name__}: {first}") from first

    def close(self) -> None:
        pass


def with_source(finding: Finding, trace: Trace) -> Finding:
    if (call := trace.calls.get(finding.partner)) is None:
        return finding
    where = [f"PyTorch computes it at {call.source}"] if call.source and finding.verdict == SUSPECT else []
    return replace(finding, partner_layer=finding.partner, hints=(*finding.hints, *where))
