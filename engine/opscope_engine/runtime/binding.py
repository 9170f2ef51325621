"""From a node and the arrays at its inputs to a checked call and its kernel."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opscope_engine.backends import create_backend
from opscope_engine.backends.protocol import Backend, Kernel
from opscope_engine.errors import OpscopeError
from opscope_engine.graph.inference import UnseenBody
from opscope_engine.graph.structure import subgraphs
from opscope_engine.memory import check_fits, check_room
from opscope_engine.ops.call import Call, Value
from opscope_engine.runtime.plan import Instruction, Plan
from opscope_engine.tensors import Array

_BINDINGS_PER_NODE = 8
"""Input sizes may differ in every run; the oldest bindings make way."""


@dataclass(eq=False)
class Binding:
    """A node, checked for one set of input shapes."""

    call: Call
    outputs: tuple[Value, ...]
    flops: int
    size: int
    """Of its outputs, in bytes."""
    folds: bool
    kernel: Kernel | None = None
    folded: list[Array | None] | None = None


class Binder:
    """Checks each node against its real inputs, and remembers the result for as long as their shapes recur."""

    def __init__(self, backend: str, threads: int) -> None:
        self.backend = create_backend(backend, threads)
        self.fell_back: dict[str, None] = {}
        # The plans' own constants and what was folded from them, by identity. A tensor that the user replaced,
        # overrode or skipped is not among them, so nothing that was packed or folded is reused for it.
        self._fixed: dict[int, Array] = {}
        self._plans: set[Plan] = set()
        # A kernel may keep scratch memory between calls.
        self._running = threading.Lock()

    @cached_property
    def _reference(self) -> Backend:
        return create_backend("reference", 1)

    def adopt_constants(self, plan: Plan) -> None:
        if plan not in self._plans:
            self._fixed.update((id(array), array) for array in plan.constants.values())
            self._plans.add(plan)

    def bind(self, instruction: Instruction, arrays: Sequence[Array | None]) -> Binding:
        steady, reads, names = instruction.steady, instruction.reads, instruction.node.inputs
        signature: list[Hashable] = []
        for position, array in enumerate(arrays):
            if array is None:
                signature.append(None)
            elif names[position] in steady and id(array) in self._fixed:
                signature.append(id(array))
            elif position in reads:
                signature.append((array.shape, array.dtype, array.tobytes()))
            else:
                signature.append((array.shape, array.dtype))
        key = tuple(signature)
        bindings = instruction.bindings
        binding = bindings.get(key)
        if binding is None:
            binding = _checked(instruction, arrays, [isinstance(part, int) for part in signature])
            with self._running:
                if len(bindings) >= _BINDINGS_PER_NODE:
                    del bindings[next(old for old, kept in bindings.items() if not kept.folds)]
                bindings[key] = binding
        return binding

    def run(self, instruction: Instruction, binding: Binding, arrays: Sequence[Array | None]) -> list[Array | None]:
        if binding.folded is not None:
            return binding.folded
        check_room(binding.size)
        # An overflow or a NaN is a result for the user to look at, not a warning.
        with self._running, np.errstate(all="ignore"):
            try:
                if binding.kernel is None:
                    binding.kernel = self._kernel(instruction, binding)
                result = binding.kernel(*arrays)
            except OpscopeError:
                raise
            except MemoryError as error:
                raise OpscopeError(f"it ran out of memory: {error}") from None
            except Exception as error:
                raise OpscopeError(f"its kernel failed with {type(error).__name__}: {error}") from error
        results = result if isinstance(result, tuple | list) else (result,)
        outputs = [None if array is None else read_only(array) for array in results]
        if binding.folds:
            self._fixed.update((id(array), array) for array in outputs if array is not None)
            binding.folded = outputs
        return outputs

    def _kernel(self, instruction: Instruction, binding: Binding) -> Kernel:
        if self.backend.supports(binding.call):
            return self.backend.bind(binding.call, binding.outputs)
        self.fell_back[instruction.node.name] = None
        return self._reference.bind(binding.call, binding.outputs)


def _checked(instruction: Instruction, arrays: Sequence[Array | None], fixed: Sequence[bool]) -> Binding:
    node, scope = instruction.node, instruction.scope
    inputs = [
        None
        if array is None
        else Value(array.shape, array.dtype, array if fixed[position] or position in instruction.reads else None)
        for position, array in enumerate(arrays)
    ]
    # The nodes inside a subgraph are checked when they run.
    call = scope.call(node, inputs, lambda name: UnseenBody(subgraphs(node)[name]))
    declaration = scope.declaration(node)
    outputs = declaration.infer(call)
    # A broadcast view takes no memory, and does not vouch for a large result.
    read = sum(array.nbytes for array in arrays if array is not None and 0 not in array.strides)
    size = sum(
        check_fits(name, output.shape, output.dtype, read)
        for name, output in zip(node.outputs, outputs, strict=True)
        if name
    )
    folds = instruction.foldable and all(
        is_fixed or array is None for is_fixed, array in zip(fixed, arrays, strict=True)
    )
    return Binding(call, outputs, declaration.flops(call, outputs), size, folds)


def read_only(array: Array) -> Array:
    array = np.asarray(array)
    array.setflags(write=False)
    return array
