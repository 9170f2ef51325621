"""A debugger for inference models that lives in JupyterLab."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from opscope.notices import show_notice as _show_notice
from opscope_engine import progress as _progress
from opscope_engine.analysis.nms.explanation import NmsExplanation
from opscope_engine.analysis.nms.functions import explain_nms, nms, nms_keep
from opscope_engine.errors import OpscopeError, RunStopped
from opscope_engine.formats import load, save, serialize
from opscope_engine.formats.byte_map.byte_map import annotate
from opscope_engine.formats.python import to_python
from opscope_engine.formats.scope import Scope
from opscope_engine.graph import Net
from opscope_engine.graph.diff import diff
from opscope_engine.runtime import OperatorInfo, Session, Step
from opscope_engine.runtime.profile import Profile
from opscope_engine.tensors import Quantization, TensorInfo

if TYPE_CHECKING:
    from opscope import examples, onnx_backend
    from opscope.views.arena.widget import ArenaView
    from opscope.views.boxes.widget import NmsLab
    from opscope.views.builder import Builder
    from opscope.views.bytes.widget import ByteExplorer
    from opscope.views.diff.widget import DiffView
    from opscope.views.graph.widget import GraphView
    from opscope.views.inspector.widget import TensorInspector
    from opscope.views.quantisation.sensitivity import sensitivity
    from opscope.views.reduction import reduce
    from opscope.views.round_trip.widget import RoundTrip
    from opscope.views.stepper.widget import Stepper
    from opscope.views.sweep.progress import sweep
    from opscope.views.workbench import Workbench
    from opscope_engine.analysis.arena import Arena, register_kernel, register_op, unregister
    from opscope_engine.analysis.compare import Expect, compare
    from opscope_engine.analysis.nms.heads.decoding import decode_boxes
    from opscope_engine.analysis.pins import pin
    from opscope_engine.analysis.profiles.reading import read_profile
    from opscope_engine.data.boxes.reading import read_boxes
    from opscope_engine.data.inputs.reading import read_input
    from opscope_engine.data.streams.frames import Frames
    from opscope_engine.data.streams.prompt import Prompt

__all__ = [
    "Arena",
    "ArenaView",
    "Builder",
    "ByteExplorer",
    "DiffView",
    "Expect",
    "Frames",
    "GraphView",
    "Net",
    "NmsExplanation",
    "NmsLab",
    "OperatorInfo",
    "OpscopeError",
    "Profile",
    "Prompt",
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
    "decode_boxes",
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
    "read_profile",
    "reduce",
    "register_kernel",
    "register_op",
    "save",
    "sensitivity",
    "serialize",
    "sweep",
    "to_python",
    "unregister",
]

_progress.listen_by_default(_show_notice)

# These load when one is asked for, so that a script starts quickly and needs no Jupyter.
_LAZY_MODULES = {
    "Arena": "opscope_engine.analysis.arena",
    "ArenaView": "opscope.views.arena.widget",
    "Builder": "opscope.views.builder",
    "ByteExplorer": "opscope.views.bytes.widget",
    "DiffView": "opscope.views.diff.widget",
    "Expect": "opscope_engine.analysis.compare",
    "Frames": "opscope_engine.data.streams.frames",
    "GraphView": "opscope.views.graph.widget",
    "NmsLab": "opscope.views.boxes.widget",
    "Prompt": "opscope_engine.data.streams.prompt",
    "RoundTrip": "opscope.views.round_trip.widget",
    "Stepper": "opscope.views.stepper.widget",
    "TensorInspector": "opscope.views.inspector.widget",
    "Workbench": "opscope.views.workbench",
    "compare": "opscope_engine.analysis.compare",
    "decode_boxes": "opscope_engine.analysis.nms.heads.decoding",
    "read_boxes": "opscope_engine.data.boxes.reading",
    "read_input": "opscope_engine.data.inputs.reading",
    "read_profile": "opscope_engine.analysis.profiles.reading",
    "pin": "opscope_engine.analysis.pins",
    "reduce": "opscope.views.reduction",
    "register_kernel": "opscope_engine.analysis.arena",
    "register_op": "opscope_engine.analysis.arena",
    "sensitivity": "opscope.views.quantisation.sensitivity",
    "sweep": "opscope.views.sweep.progress",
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
