"""The cache that keeps compiled kernels between processes."""

import contextlib
import functools
import hashlib
import io
import os
import pickle
import uuid
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize
from numba.core.runtime import rtsys

import opscope_engine

_ENGINE = os.path.dirname(opscope_engine.__file__)
_CHECKSUM_SIZE = hashlib.sha256().digest_size


@functools.cache
def _sources() -> dict[str, str]:
    """The file of each of the engine's modules."""
    found = {}
    for folder, _, files in os.walk(_ENGINE):
        package = folder.removeprefix(os.path.dirname(_ENGINE) + os.sep).replace(os.sep, ".")
        for stem in (file.removesuffix(".py") for file in files if file.endswith(".py")):
            found[f"{package}.{stem}".removesuffix(".__init__")] = os.path.join(folder, f"{stem}.py")
    return found


@functools.cache
def _imports(path: str) -> frozenset[str]:
    """The engine's files that a module imports at its top level, read from its bytecode, which Python caches."""
    code, sources = SourceFileLoader("", path).get_code(""), _sources()
    assert code is not None
    modules = [name for name in code.co_names if name in sources]
    # In `from package import name`, the name may be a module too.
    packages = [module for module in modules if sources[module].endswith("__init__.py")]
    modules += [f"{package}.{name}" for package in packages for name in code.co_names]
    return frozenset(sources[module] for module in modules if module in sources)


@functools.cache
def _file_digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


@functools.cache
def source_digest(path: Path) -> str:
    """A digest of a module and of all that it imports from the engine, however indirectly.

    Its kernels may have inlined any function or constant of those.
    """
    reached, new = set[str](), {str(path)}
    while new:
        reached |= new
        new = set().union(*map(_imports, new)) - reached
    return hashlib.sha256(b"".join(sorted(map(_file_digest, reached)))).hexdigest()


class _Files:
    """A file for each compiled signature.

    Numba numbers its files through a shared index, so two processes that compile different signatures at once can
    leave one's code under the other's name. Here a file carries its own key and checksum, and is replaced in one
    step.
    """

    def __init__(self, prefix: Path, digest: str) -> None:
        self._prefix = prefix
        self._stamp = (numba.__version__, digest)

    def _path(self, key: object) -> Path:
        return Path(f"{self._prefix}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def load(self, key: object) -> object:
        try:
            data = self._path(key).read_bytes()
        except OSError:
            return None
        # Damaged machine code unpickles without complaint, and kills each process that then runs it.
        checksum, entry = data[:_CHECKSUM_SIZE], data[_CHECKSUM_SIZE:]
        if checksum != hashlib.sha256(entry).digest():
            return None
        file = io.BytesIO(entry)
        if pickle.load(file) != self._stamp:
            return None
        stored_key, code = pickle.load(file)
        return code if stored_key == key else None

    def save(self, key: object, code: object) -> None:
        draft = Path(f"{self._prefix}.{uuid.uuid4().hex[:16]}.tmp")
        entry = pickle.dumps(self._stamp) + serialize.dumps((key, code))
        try:
            draft.write_bytes(hashlib.sha256(entry).digest() + entry)
            os.replace(draft, self._path(key))
        finally:
            draft.unlink(missing_ok=True)


class KernelCache(caching.FunctionCache):
    """Numba's cache, but for its files: it would miss a change in a callee that lies in another module."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source = Path(function.__code__.co_filename)
        if not source.is_file():
            raise RuntimeError(f"the source of {function.__name__} cannot be read")
        self._cache_file = _Files(Path(self.cache_path, self._impl.filename_base), source_digest(source))

    def holds(self, signature: object, target: Any) -> bool:
        return self._cache_file.load(self._index_key(signature, target.codegen())) is not None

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
