"""A debugger for inference models that lives in JupyterLab."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from opscope.notices import show_notice as _show_notice
from opscope_engine import progress as _progress
from opscope_engine.analysis.nms import explain_nms, nms, nms_keep
from opscope_engine.analysis.nms_explanation import NmsExplanation
from opscope_engine.errors import OpscopeError, RunStopped
from opscope_engine.formats import load, save, serialize
from opscope_engine.formats.byte_map import annotate
from opscope_engine.formats.python import to_python
from opscope_engine.formats.scope import Scope
from opscope_engine.graph import Net
from opscope_engine.graph.diff import diff
from opscope_engine.runtime import OperatorInfo, Session, Step
from opscope_engine.runtime.profile import Profile
from opscope_engine.tensors import Quantization, TensorInfo

if TYPE_CHECKING:
    from opscope import examples, onnx_backend
    from opscope.widgets.arena import ArenaView
    from opscope.widgets.builder import Builder
    from opscope.widgets.byte_explorer import ByteExplorer
    from opscope.widgets.diff_view import DiffView
    from opscope.widgets.graph import GraphView
    from opscope.widgets.inspector import TensorInspector
    from opscope.widgets.nms import NmsLab
    from opscope.widgets.round_trip import RoundTrip
    from opscope.widgets.stepper import Stepper
    from opscope.widgets.sweep import sweep
    from opscope.widgets.workbench import Workbench
    from opscope_engine.analysis.arena import Arena, register_kernel, register_op, unregister
    from opscope_engine.analysis.compare import compare
    from opscope_engine.analysis.pins import pin
    from opscope_engine.formats.boxes.reading import read_boxes
    from opscope_engine.formats.inputs.reading import read_input

__all__ = [
    "Arena",
    "ArenaView",
    "Builder",
    "ByteExplorer",
    "DiffView",
    "GraphView",
    "Net",
    "NmsExplanation",
    "NmsLab",
    "OperatorInfo",
    "OpscopeError",
    "Profile",
    "Quantization",
    "RoundTrip",
    "RunStopped",
    "Scope",
    "Session",
    "Step",
    "Stepper",
    "TensorInfo",
    "TensorInspector",
    "Workbench",
    "annotate",
    "compare",
    "diff",
    "examples",
    "explain_nms",
    "load",
    "nms",
    "nms_keep",
    "onnx_backend",
    "pin",
    "read_boxes",
    "read_input",
    "register_kernel",
    "register_op",
    "save",
    "serialize",
    "sweep",
    "to_python",
    "unregister",
]

_progress.listen_by_default(_show_notice)

# These load when one is asked for, so that a script starts quickly and needs no Jupyter.
_LAZY_MODULES = {
    "Arena": "opscope_engine.analysis.arena",
    "ArenaView": "opscope.widgets.arena",
    "Builder": "opscope.widgets.builder",
    "ByteExplorer": "opscope.widgets.byte_explorer",
    "DiffView": "opscope.widgets.diff_view",
    "GraphView": "opscope.widgets.graph",
    "NmsLab": "opscope.widgets.nms",
    "RoundTrip": "opscope.widgets.round_trip",
    "Stepper": "opscope.widgets.stepper",
    "TensorInspector": "opscope.widgets.inspector",
    "Workbench": "opscope.widgets.workbench",
    "compare": "opscope_engine.analysis.compare",
    "read_boxes": "opscope_engine.formats.boxes.reading",
    "read_input": "opscope_engine.formats.inputs.reading",
    "pin": "opscope_engine.analysis.pins",
    "register_kernel": "opscope_engine.analysis.arena",
    "register_op": "opscope_engine.analysis.arena",
    "sweep": "opscope.widgets.sweep",
    "unregister": "opscope_engine.analysis.arena",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return getattr(import_module(_LAZY_MODULES[name]), name)
    if name in ("examples", "onnx_backend"):
        return import_module(f"opscope.{name}")
    raise AttributeError(f"module 'opscope' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
