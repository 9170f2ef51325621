"""Kernels that take `x` and packed weights, and end in an epilogue: convolutions, matrix products and pools."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.kernels.elementwise.halves import rounded
from opscope_engine.backends.cpu.kernels.elementwise.programs import Operand
from opscope_engine.backends.cpu.kernels.matmul.epilogue import Epilogue, Tail
from opscope_engine.backends.cpu.layouts import Ints
from opscope_engine.backends.cpu.operands import FLOAT32, dtype_of, in_float32, shape_of, with_halves
from opscope_engine.backends.cpu.registry import Binder, kernel
from opscope_engine.backends.protocol import Kernel, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType

B = TypeVar("B", bound=Binder)


@dataclass(frozen=True)
class Head:
    """Planned for one set of shapes. `launch_for` takes the strides of `x`, and should remember its answers."""

    dtype: DType
    allocate: Callable[[], Array]
    launch_for: Callable[[Ints], Launch]

    def __call__(self, x: Array, w: Array, *operands: Array) -> Array:
        y, x = self.allocate(), x.astype(self.dtype, copy=False)
        self.launch_for(x.strides)(x, w, y, *operands)
        return y


def weighted(*ops: str, when: Callable[[Call], bool] = lambda call: True) -> Callable[[B], B]:
    """Register a binder that packs its weights. It computes halves in float32, and rounds its result itself."""

    def register(binder: B) -> B:
        def bind(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
            wide = in_float32(call, packs_weights=True)
            inputs = zip(call.inputs, wide.inputs, strict=True)
            return with_halves(context, binder(wide, outputs, context), inputs, outputs, is_rounded=True)

        kernel(*ops, when=when)(bind)
        return binder

    return register


def rounding(output: Value) -> Tail | None:
    """The tail of an op that is not fused: none, unless its result is a float16 or a bfloat16."""
    sums = Operand(shape_of(output), FLOAT32)
    return None if (root := rounded(sums, dtype_of(output))) is sums else Tail(sums, root)


def head_kernel(call: Call, head: Callable[..., Array], pack: Callable[[Array], Array], epilogue: Epilogue) -> Kernel:
    """For an op whose first inputs are `x` and the weights. The result has the dtype of `x`."""
    x, w = call.inputs[:2]
    assert x is not None
    assert w is not None
    stored, operands = x.dtype, epilogue.operands

    def run(*inputs: Array) -> Array:
        return head(inputs[0], pack(inputs[1]), *operands(inputs)).astype(stored, copy=False)

    if not isinstance(head, Head) or stored != head.dtype or w.data is None or epilogue.constants is None:
        return traceable(run)
    allocate, launch_for, packed, constants = head.allocate, head.launch_for, pack(w.data), epilogue.constants

    # The usual case. Each Python call saved is a microsecond, since the last kernel has swept it out of the cache.
    def run_on_constants(x: Array, *unused: Array) -> Array:
        y = allocate()
        launch_for(x.strides)(x, packed, y, *constants)
        return y

    return traceable(run_on_constants)
