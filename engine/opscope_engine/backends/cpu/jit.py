"""The one way to compile a kernel, and the cache that keeps compiled kernels between processes."""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(r"^from opscope_engine\.backends\.cpu(?:\.(\w+))? import (\([^)]*\)|.*)", re.MULTILINE)


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use. Without fastmath, so that the order of a sum is the order written."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    # Numba raises this where no folder can be written. The kernel then works, but each process compiles it.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _Cache(function)
    return dispatcher


def compiled(dispatcher: Any, *argument_types: Any) -> Callable[..., Any]:
    """A `@jit` function, compiled now for these types. Calling the result skips Numba's dispatch."""
    return dispatcher.compile(argument_types)


@functools.cache
def _source_and_imports(path: Path) -> tuple[bytes, list[Path]]:
    source = path.read_bytes()
    names = [name for module, items in _IMPORT.findall(source.decode()) for name in re.findall(r"\w+", module or items)]
    paths = [_PACKAGE / f"{name}.py" for name in names]
    return source, [path for path in paths if path.is_file()]


@functools.cache
def source_digest(path: Path) -> str:
    """A digest of a module and of all that it imports from this package: its kernels may have inlined any of that."""
    reached = [path]
    for module in reached:
        reached.extend(other for other in _source_and_imports(module)[1] if other not in reached)
    return hashlib.sha256(b"".join(_source_and_imports(module)[0] for module in reached)).hexdigest()


class _Files:
    """A file for each compiled signature.

    Numba numbers its files through a shared index, so two processes that compile different signatures at once can
    leave one's code under the other's name. Here a file carries its own key, and is replaced in one step.
    """

    def __init__(self, prefix: Path, digest: str) -> None:
        self._prefix = prefix
        self._stamp = (numba.__version__, digest)

    def _path(self, key: object) -> Path:
        return Path(f"{self._prefix}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def load(self, key: object) -> object:
        try:
            with self._path(key).open("rb") as file:
                if pickle.load(file) != self._stamp:
                    return None
                stored_key, code = pickle.load(file)
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return code if stored_key == key else None

    def save(self, key: object, code: object) -> None:
        draft = Path(f"{self._prefix}.{uuid.uuid4().hex[:16]}.tmp")
        try:
            draft.write_bytes(pickle.dumps(self._stamp) + serialize.dumps((key, code)))
            os.replace(draft, self._path(key))
        finally:
            draft.unlink(missing_ok=True)


class _Cache(caching.FunctionCache):
    """Numba's cache, but for its files: it would miss a change in a callee that lies in another module."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source = Path(function.__code__.co_filename)
        if not source.is_file():
            raise RuntimeError(f"the source of {function.__name__} cannot be read")
        self._cache_file = _Files(Path(self.cache_path, self._impl.filename_base), source_digest(source))

    def load_overload(self, signature: object, target: Any) -> object:
        # Numba would first import all that it needs to compile, which takes a sixth of a warm start.
        rtsys.initialize(target)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target)
        return None

    def save_overload(self, signature: object, code: object) -> None:
        # A full disk should cost the next start some time, not this run its result.
        with contextlib.suppress(OSError):
            super().save_overload(signature, code)
