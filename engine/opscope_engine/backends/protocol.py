"""What the runtime asks of a backend."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, TypeAlias, TypeVar

from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType


class Resident(ABC):
    """A tensor in a device's memory. It never changes, and stays valid for as long as anyone holds it."""

    shape: tuple[int, ...]
    dtype: DType

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @abstractmethod
    def host(self) -> Array:
        """Its values as a read-only array. This may be asked often, so keep the answer."""


Tensor: TypeAlias = Array | Resident

Kernel: TypeAlias = Callable[..., Any]
"""Takes the node's inputs by position (`None` where left out), and gives a `Tensor`, or a list or tuple of them.

Inputs are read-only and may have any strides; the bits of the result depend neither on those nor on the thread
count. An output may be a view of an input, but never of a buffer that a later call writes to. Shapes and attributes
have been checked; values that index memory have not, so the kernel checks them and raises `InvalidError`.
NumPy's floating-point warnings are off while a kernel is bound or run.
"""

K = TypeVar("K", bound=Kernel)


def named(name: str, kernel: K) -> K:
    """Give a function or a `partial` the name under which a profile shows it."""
    kernel.kernel_name = name  # type: ignore[attr-defined]
    return kernel


def traceable(kernel: K) -> K:
    """Promise that what a function or a `partial` does follows from its inputs' shapes and strides alone.

    Only compiled code may look at their values: a check of an index in Python would be left out of a replay.
    """
    kernel.is_traceable = True  # type: ignore[attr-defined]
    return kernel


def is_traceable(kernel: Kernel) -> bool:
    return hasattr(kernel, "is_traceable")


def on_host(tensor: Any) -> Any:
    return tensor.host() if isinstance(tensor, Resident) else tensor


@dataclass(frozen=True, eq=False)
class Link:
    """A node in a chain that is offered for fusion. It has one output, and all its shapes are concrete."""

    call: Call
    output: Value
    sources: tuple[int | None, ...]
    """For each input, the position in the chain of the link that computes it; `None` if it comes from outside."""
    can_end: bool
    """Whether a fusion may end with this link: nothing after it needs the result of an earlier one."""


@dataclass(frozen=True, eq=False)
class Fusion:
    """One kernel for the first `length` links of a chain, with exactly the bits of their own kernels.

    It takes every input whose source is `None`, link by link and in each link's order, and gives the last result.
    """

    length: int
    kernel: Kernel


class Trace:
    """All that a kernel does for inputs that lie in memory in one way."""

    is_view = False
    """Whether it only shows its inputs in another way."""
    share = 0.0
    """Of the most time and memory that one replay may take."""


class Traced(NamedTuple):
    trace: Trace
    inputs: tuple[Hashable, ...]
    outputs: tuple[Hashable, ...]


class Timer:
    """The clock of a profile. A mark is cheap, and is read only when the run is over."""

    def mark(self) -> Any:
        return time.perf_counter()

    def seconds(self, start: Any, end: Any) -> float:
        return float(end - start)


class Backend(ABC):
    @abstractmethod
    def supports(self, call: Call) -> bool:
        """Whether it has a kernel for this call. Before a run, shapes and dtypes may be unknown: assume the best."""

    @abstractmethod
    def bind(self, call: Call, outputs: tuple[Value, ...]) -> Kernel:
        """A kernel for a checked call with concrete inputs. `outputs` is what the shape rule gave.

        The runtime keeps the kernel for as long as the shapes recur, so planning belongs here, not in the kernel.
        """

    def fuse(self, chain: Sequence[Link]) -> Fusion | None:
        """A kernel for two or more links from the start of `chain`, or `None`.

        The backend supports each link, and each link after the first reads the result of the one before it.
        """
        return None

    def keeps_packed(self, call: Call) -> bool:
        """Whether this call of constants is better fused with the MatMul that reads it than computed once and kept."""
        return False

    def trace(
        self, kernel: Kernel, inputs: Sequence[Any], varying: Sequence[bool], results: Sequence[Any]
    ) -> Trace | None:
        """For a `traceable` kernel that has just given these results, with `None` for those that nothing reads.

        An input that is not `varying` is a constant.
        """
        return None

    def replay(
        self, parts: Sequence[Traced], inputs: Sequence[Hashable], outputs: Sequence[Hashable], plain: Kernel
    ) -> Kernel:
        """One kernel that does what the parts did, from the tensors with the keys `inputs` to those with `outputs`.

        `plain` gives the same from the parts' own kernels. No output is a view of an input.
        """
        return plain

    def adopt(self, value: object) -> Resident | None:
        """A copy of a feed that already lies on this backend's device; `None` for any other value."""
        return None

    def timer(self) -> Timer:
        return Timer()
