"""Runs a module, and keeps a copy of what each of its calls into PyTorch gave."""

import inspect
import os
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields, is_dataclass
from hashlib import sha256
from types import FrameType
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from opscope_engine.analysis.compare.alignment.readings import Given
from opscope_engine.analysis.compare.pytorch.trace import Call, Trace
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.values import Values
from opscope_engine.tensors import Array

_OUR_FOLDER, _TORCH_FOLDER = (os.path.dirname(path) + os.sep for path in (__file__, torch.__file__))
_CONSTANT_DTYPES = (torch.bool, torch.uint8, torch.int32, torch.int64, torch.half, torch.bfloat16, torch.float)


def record(module: Any, arrays: Mapping[str, Array], watch: Watch) -> Trace:
    """The inputs go by name if `forward` has all those names, and else by position."""
    weight = next((each for each in module.parameters() if each.is_floating_point()), None)
    inputs = {name: _as_tensor(array, weight) for name, array in arrays.items()}
    recorder = _Recorder(inputs, watch)
    is_script = isinstance(module, torch.jit.ScriptModule)
    is_named = not is_script and inputs.keys() <= inspect.signature(module.forward).parameters.keys()
    with _left_as_it_was(module), torch.no_grad(), ExitStack() as hooks:
        for path, inner in module.named_modules():
            if not isinstance(inner, torch.jit.ScriptModule):
                hooks.enter_context(inner.register_forward_pre_hook(recorder.entering(path), prepend=True))
                hooks.enter_context(inner.register_forward_hook(recorder.leave, always_call=True))
        with recorder:
            result = module(**inputs) if is_named else module(*inputs.values())
        for tensor in _tensors(result):
            # Always anew: it may have been changed in place through a view.
            recorder.trace.outputs.append(recorder.as_output(tensor))
    return recorder.trace


class _Recorder(TorchFunctionMode):
    """It sees functions, methods and operators alike. While it is on, PyTorch takes none of its fused fast paths."""

    def __init__(self, inputs: Mapping[str, Any], watch: Watch) -> None:
        super().__init__()
        self.trace, self._watch = Trace(), watch
        self._names = WeakIdKeyDictionary({tensor: name for name, tensor in inputs.items()})
        self._counts = Counter(inputs.keys())
        self._modules: list[tuple[str, Any]] = []
        self._constants: dict[object, Given] = {}

    def entering(self, path: str) -> Any:
        return lambda module, _: self._modules.append((path, module))

    def leave(self, *_: object) -> None:
        self._modules.pop()

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        self._watch.check()
        read = [tensor for tensor in _tensors((args, kwargs)) if tensor in self._names]
        reads, versions = tuple(self._names[tensor] for tensor in read), list(map(_version, read))
        others = [tensor for tensor in _tensors((args, kwargs)) if read and tensor not in self._names]
        constants = tuple(self._constant(tensor) for tensor in others if _is_plain_constant(tensor))
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "call")
        label = ""
        for place, tensor in enumerate(_tensors(args[0] if name == "__setitem__" else result) if read else ()):
            is_same = any(tensor is old and _version(old) == was for old, was in zip(read, versions, strict=True))
            is_unchanged = is_same and not (tensor.is_inference() and _writes(name, kwargs))
            if not is_unchanged and tensor.layout == torch.strided and not tensor.is_quantized:
                label = label or self._numbered(self._label(name.strip("_")))
                self._keep(f"{label}[{place}]" if place else label, tensor, Call(reads, _source_line(), constants))
        return result

    def as_output(self, tensor: Any) -> str:
        name = self._names.get(tensor)
        if name in self.trace.calls and name not in self.trace.outputs:
            self.trace[name] = _copied(tensor)
            return str(name)
        return self._keep(self._numbered("output"), tensor, Call((name,) if name else (), ""))

    def _constant(self, tensor: Any) -> Given:
        """One copy serves all the layers, or all the steps of a loop, that get the same values."""
        given = _copied(tensor)
        array = given.values.stored
        return self._constants.setdefault((array.shape, array.dtype, sha256(array.tobytes()).digest()), given)

    def _label(self, function: str) -> str:
        path, module = self._modules[-1] if self._modules else ("", None)
        is_layer = (
            module is not None and path and type(module).__module__.startswith("torch.") and not list(module.children())
        )
        return path if is_layer else f"{path}.{function}()".lstrip(".")

    def _numbered(self, label: str) -> str:
        self._counts[label] += 1
        return label if self._counts[label] == 1 else f"{label} #{self._counts[label]}"

    def _keep(self, name: str, tensor: Any, call: Call) -> str:
        self.trace[name], self.trace.calls[name], self._names[tensor] = _copied(tensor), call, name
        return name


@contextmanager
def _left_as_it_was(module: Any) -> Iterator[None]:
    """It runs in evaluation mode, as exporters run it. A run may still write to buffers, weights and attributes."""
    modules = list(module.modules())
    attributes = [dict(vars(each)) for each in modules]
    held = [each for state in attributes for each in state.values()]
    containers = [(each, each.copy()) for each in held if type(each) in (dict, defaultdict, Counter, set, list, deque)]
    tensors = [*module.parameters(), *module.buffers()]
    tensors += [each for each in held if isinstance(each, torch.Tensor)]
    saved, modes = [tensor.detach().clone() for tensor in tensors], [each.training for each in modules]
    try:
        for each in modules:
            each.training = False
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        for each, state, mode in zip(modules, attributes, modes, strict=True):
            vars(each).clear()
            vars(each).update(state)
            each.training = mode
        for container, content in containers:
            container.clear()
            container.update(content) if isinstance(container, dict | set) else container.extend(content)
        for tensor, before in zip(tensors, saved, strict=True):
            if tensor.layout != torch.strided or tensor.is_meta:
                continue
            # An observer of quantisation resizes its buffers in its first run.
            if tensor.shape != before.shape:
                tensor.data = before
            elif not torch.equal(tensor, before):
                tensor.data.copy_(before)


def _is_plain_constant(tensor: Any) -> bool:
    """Whether it is no parameter, and NumPy can hold it."""
    is_dense = type(tensor) is torch.Tensor and tensor.layout == torch.strided
    return is_dense and not (tensor.is_meta or tensor.is_nested) and tensor.dtype in _CONSTANT_DTYPES


def _version(tensor: Any) -> int:
    """Under `torch.inference_mode`, writes are not counted."""
    return 0 if tensor.is_inference() else tensor._version


def _writes(function: str, kwargs: Mapping[str, Any] | None) -> bool:
    """Whether a call says that it works in place."""
    is_method = function.endswith("_") and not function.endswith("__")
    is_operator = function == "__setitem__" or (function.startswith("__i") and function != "__invert__")
    return is_method or is_operator or (kwargs or {}).get("inplace") is True or "out" in (kwargs or {})


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(item)
    elif is_dataclass(value):
        yield from _tensors([getattr(value, field.name, None) for field in fields(value)])


def _as_tensor(array: Array, weight: Any) -> Any:
    is_brain_float = array.dtype == ml_dtypes.bfloat16
    tensor = torch.from_numpy(np.array(array, np.float32 if is_brain_float else None, order="C"))
    if weight is None:
        return tensor
    return tensor.to(weight.device, weight.dtype if tensor.is_floating_point() else tensor.dtype)


def _copied(tensor: Any) -> Given:
    """A later op may overwrite it in place."""
    plain = tensor.detach().cpu().resolve_conj()
    if plain.dtype == torch.bfloat16:
        return Given(Values(plain.float().numpy().astype(ml_dtypes.bfloat16)))
    return Given(Values(np.array((torch.view_as_real(plain) if plain.is_complex() else plain).numpy(), order="C")))


def _source_line() -> str:
    """The innermost place outside PyTorch, unless the module is all PyTorch's own."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_code.co_filename.startswith(_TORCH_FOLDER):
        frame = frame.f_back
    if frame is None or frame.f_code.co_filename.startswith(_OUR_FOLDER):
        return ""
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
