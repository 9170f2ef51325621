"""From a node and the arrays at its inputs to a checked call and its kernel."""

import os
import threading
import weakref
from collections.abc import Hashable, Sequence

import numpy as np

from opscope_engine.backends.protocol import Tensor, on_host
from opscope_engine.errors import OpscopeError
from opscope_engine.graph.inference import UnseenBody
from opscope_engine.graph.structure import subgraphs
from opscope_engine.memory import check_fits, check_room
from opscope_engine.ops.call import Value
from opscope_engine.runtime.kernels import Kernels
from opscope_engine.runtime.plan import Binding, Instruction, Plan
from opscope_engine.runtime.scheduling.stages import results_of
from opscope_engine.tensors import Array, frozen_copy, is_integral

_BINDINGS_PER_NODE = 8
"""Input sizes may differ in every run; the oldest bindings make way."""


class Binder:
    """Checks each node against its real inputs, and remembers the result for as long as their shapes recur."""

    def __init__(self, backend: str, threads: int) -> None:
        self.kernels = Kernels(backend, threads)
        self.backend = self.kernels.backend
        # The plans' own constants and what was folded from them, by identity. A tensor that the user replaced,
        # overrode or skipped is not among them, so nothing that was packed or folded is reused for it.
        self._fixed: dict[int, Tensor] = {}
        self._plans: set[Plan] = set()
        self._kinds: dict[Hashable, int] = {}
        self._shared: weakref.WeakValueDictionary[Hashable, Binding] = weakref.WeakValueDictionary()
        # A kernel may keep scratch memory between calls.
        self.running = threading.RLock()
        _BINDERS.add(self)

    def adopt_constants(self, plan: Plan) -> None:
        if plan not in self._plans:
            self._fixed.update((id(array), array) for array in plan.constants.values())
            self._plans.add(plan)

    def is_fixed(self, tensor: Tensor) -> bool:
        return id(tensor) in self._fixed

    def bind(self, instruction: Instruction, arrays: Sequence[Tensor | None]) -> Binding:
        steady, reads, names = instruction.steady, instruction.reads, instruction.node.inputs
        signature: list[Hashable] = []
        for position, array in enumerate(arrays):
            if array is None:
                signature.append(None)
            elif names[position] in steady and id(array) in self._fixed:
                signature.append(id(array))
            elif position in reads:
                signature.append((array.shape, array.dtype, on_host(array).tobytes()))
            else:
                signature.append((array.shape, array.dtype))
        key = tuple(signature)
        bindings = instruction.bindings
        binding = bindings.get(key)
        if binding is None:
            binding = self._new_binding(instruction, arrays, key)
            with self.running:
                if key not in bindings and len(bindings) >= _BINDINGS_PER_NODE:
                    del bindings[next(old for old, kept in bindings.items() if not kept.folds)]
                # Threads that arrive together must share one binding, or each would fold a constant of its own.
                binding = bindings.setdefault(key, binding)
        return binding

    def _new_binding(
        self, instruction: Instruction, arrays: Sequence[Tensor | None], key: tuple[Hashable, ...]
    ) -> Binding:
        """Where shapes change, as at each token of a decoder, layers that are alike share the work of binding."""
        kind = self._kind(instruction)
        if kind and (twin := self._shared.get((kind, key))) and twin.kernel and not self.kernels.fell_back:
            return twin
        binding = _checked(instruction, arrays, [isinstance(part, int) for part in key])
        if binding.folds and instruction.is_weight and self.backend.keeps_packed(binding.call):
            binding.folds, binding.stays_packed = False, True
        # What a kernel says of integers, such as that a divisor holds a 0, may name the node's tensors.
        if (
            kind
            and not binding.folds
            and not any(value.dtype is None or is_integral(value.dtype) for value in binding.outputs)
        ):
            self._shared[kind, key] = binding
        return binding

    def _kind(self, instruction: Instruction) -> int:
        """A number for all of a call but its inputs and names; 0 for a node that shares nothing, or not yet."""
        if instruction.kind is None:
            if not (earlier := list(instruction.bindings.values())):
                return 0
            call = earlier[0].call
            instruction.kind = 0
            # In training, Dropout seeds its mask with the names of its inputs.
            is_nameless = instruction.repeats and call.op != "Dropout"
            if is_nameless and not instruction.is_control and _is_plain(tuple(call.attrs.values())):
                # As text, 0.0 and -0.0 differ.
                settings = call.domain, call.op, call.opset, repr(sorted(call.attrs.items())), call.wanted
                with self.running:
                    instruction.kind = self._kinds.setdefault(
                        (*settings, call.quantizations, call.stated), len(self._kinds) + 1
                    )
        return instruction.kind

    def run(self, instruction: Instruction, binding: Binding, arrays: Sequence[Tensor | None]) -> list[Tensor | None]:
        # An overflow or a NaN is a result for the user to look at, not a warning.
        with self.running, np.errstate(all="ignore"):
            if binding.folded is not None:
                return binding.folded
            check_room(binding.size)
            try:
                if binding.kernel is None:
                    node = instruction.node
                    declaration = instruction.scope.declaration(node)
                    binding.kernel = self.kernels.bind(node.name, declaration, binding.call, binding.outputs)
                outputs = results_of(binding.kernel(*arrays))
            except OpscopeError:
                raise
            except Exception as error:
                raise kernel_failure(error) from error
            if binding.folds:
                outputs = binding.folded = list(map(on_host, outputs))
                self._fixed.update((id(array), array) for array in outputs if array is not None)
        return outputs


_BINDERS: weakref.WeakSet[Binder] = weakref.WeakSet()


def _renew_locks() -> None:
    """A child process inherits a lock, but not the thread that would release it."""
    for binder in _BINDERS:
        binder.running = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


def kernel_failure(error: Exception) -> OpscopeError:
    if isinstance(error, MemoryError):
        return OpscopeError(f"it ran out of memory: {error}")
    return OpscopeError(f"its kernel failed with {type(error).__name__}: {error}")


def _is_plain(value: object) -> bool:
    """Whether its `repr` tells all of it."""
    return all(map(_is_plain, value)) if isinstance(value, tuple) else isinstance(value, int | float | str)


def _contents(tensor: Tensor, is_fixed: bool, is_read: bool) -> Array | None:
    """A binding outlives its run, so it copies what may be a view of a feed."""
    if is_fixed:
        return on_host(tensor)
    return frozen_copy(on_host(tensor)) if is_read else None


def _checked(instruction: Instruction, arrays: Sequence[Tensor | None], fixed: Sequence[bool]) -> Binding:
    node, scope = instruction.node, instruction.scope
    inputs = [
        None if array is None else Value(array.shape, array.dtype, _contents(array, fixed[at], at in instruction.reads))
        for at, array in enumerate(arrays)
    ]
    # The nodes inside a subgraph are checked when they run.
    call = scope.call(instruction.graph, node, inputs, lambda name: UnseenBody(subgraphs(node)[name]))
    declaration = scope.declaration(node)
    outputs = declaration.infer(call)
    # A broadcast view takes no memory, and does not vouch for a large result.
    read = sum(array.nbytes for array in arrays if array is not None and 0 not in getattr(array, "strides", ()))
    size = sum(
        check_fits(name, output.shape, output.dtype, read)
        for name, output in zip(node.outputs, outputs, strict=True)
        if name
    )
    folds = instruction.foldable and all(
        is_fixed or array is None for is_fixed, array in zip(fixed, arrays, strict=True)
    )
    return Binding(call, outputs, declaration.flops(call, outputs), size, folds)
