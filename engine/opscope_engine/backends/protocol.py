"""What the runtime asks of a backend."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array

Kernel: TypeAlias = Callable[..., Array | Sequence[Array | None]]
"""Takes the node's inputs by position (`None` where left out), and gives its output or outputs.

Inputs are read-only and may have any strides; the bits of the result depend neither on those nor on the thread
count. An output may be a view of an input, but never of a buffer that a later call writes to. Shapes and attributes
have been checked; values that index memory have not, so the kernel checks them and raises `InvalidError`.
NumPy's floating-point warnings are off while a kernel is bound or run.
"""


class Backend(Protocol):
    def supports(self, call: Call) -> bool:
        """Whether it has a kernel for this call. Before a run, shapes and dtypes may be unknown: assume the best."""

    def bind(self, call: Call, outputs: tuple[Value, ...]) -> Kernel:
        """A kernel for a checked call with concrete inputs. `outputs` is what the shape rule gave.

        The runtime keeps the kernel for as long as the shapes recur, so planning belongs here, not in the kernel.
        """
