"""The public way to add an op, or a kernel for one. Both last until the process ends, and reach new sessions."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from opscope_engine import ops
from opscope_engine.backends.user_kernels import USER_KERNELS, UserKernel
from opscope_engine.errors import InvalidError
from opscope_engine.graph.arguments import checked_dtype, checked_name
from opscope_engine.ops.registry import homes_of
from opscope_engine.ops.user_ops import add_user_op, declared_by, parameters_of, remove_user_op

F = TypeVar("F", bound=Callable[..., Any])

USER_DOMAIN = "user"


def register_op(
    op: str, *, domain: str = USER_DOMAIN, shape: Callable[..., Any] | None = None, dtype: Any = None
) -> Callable[[F], F]:
    """A decorator that declares an op by a NumPy function, which is then its kernel on `reference`.

    The function takes tensors by position, with the default `None` for an optional one, and attributes by keyword.
    `shape` takes the inputs' shapes and any attributes, and gives the output's; without it, the inputs broadcast.
    `dtype` is the output's, if it is not the first input's. For several outputs, `dtype` and `shape` give lists.
    """
    checked_name(op, "an op")
    if not isinstance(domain, str) or not (shape is None or callable(shape)):
        raise InvalidError("domain= takes a string, and shape= a function of the inputs' shapes")
    dtypes = list(map(checked_dtype, dtype if isinstance(dtype, list | tuple) else [dtype]))

    def register(function: F) -> F:
        add_user_op(domain, declared_by(op, function, shape, dtypes))
        USER_KERNELS["reference", domain, op] = UserKernel(function)
        return function

    return register


def register_kernel(op: str, *, domain: str = "", dtypes: Iterable[Any] = ()) -> Callable[[F], F]:
    """A decorator that makes a function, compiled by Numba or not, the op's kernel on `cpu`.

    It gets the inputs as read-only, C-ordered arrays and, by keyword, the attributes that it names. It returns the
    output, or a tuple of them. With `dtypes`, it serves only a first input of one of those.
    """
    home = _home(op, domain)
    listed = [dtypes] if isinstance(dtypes, str | type) else dtypes
    served = tuple(dtype for dtype in map(checked_dtype, listed) if dtype is not None)

    def register(function: F) -> F:
        parameters_of(function)
        USER_KERNELS["cpu", home, op] = UserKernel(function, served)
        return function

    return register


def unregister(op: str, *, domain: str = "") -> None:
    """Take away the kernel that you gave an op, and the op too if it is yours."""
    home = _home(op, domain)
    kernels = [USER_KERNELS.pop((backend, home, op), None) for backend in ("cpu", "reference")]
    if not remove_user_op(home, op) and not any(kernels):
        raise InvalidError(f"nothing is registered for {op!r}")


def _home(op: str, domain: str) -> str:
    homes = [domain] if domain else homes_of(checked_name(op, "an op"))
    if len(homes) > 1:
        raise InvalidError(f"several domains have an op {op!r}; give domain={' or '.join(map(repr, homes))}")
    home = homes[0] if homes else ""
    ops.declaration(home, op, 1 if home else ops.NEWEST_OPSET)
    return home
