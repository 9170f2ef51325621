"""From a kernel's Python to PTX, and on to a GPU's own code. None of this needs a GPU."""

import functools
import hashlib
import importlib.metadata
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
import platformdirs
from cuda.bindings import nvjitlink, nvrtc, nvvm
from numba import cuda
from numba.cuda import dispatcher, types
from numba.cuda.core.compiler_lock import global_compiler_lock

from opscope_engine import progress
from opscope_engine.backends.cpu.jit.cache import source_digest
from opscope_engine.backends.cuda.jit.signatures import DeviceKernel

Capability: TypeAlias = tuple[int, int]

MOST_THREADS = 512
"""In a block. The compiler is told, so that it leaves that many enough registers."""


def check_toolchain() -> None:
    """Raise `ImportError` unless the libraries that numba-cuda compiles with can be loaded."""
    try:
        nvvm.version()
        nvrtc.nvrtcVersion()
        nvjitlink.destroy(nvjitlink.create(1, ["-arch=sm_75"]))
    except Exception as error:
        raise ImportError(f"NVIDIA's compiler cannot be loaded: {str(error).splitlines()[0]}") from error


def _numba_type(element: type) -> Any:
    return getattr(types, np.dtype(element).name)


@contextmanager
def _aiming_at(capability: Capability) -> Iterator[None]:
    """For a function that a kernel calls, numba-cuda ignores the `cc` that it was given, and asks for a device."""
    with global_compiler_lock:
        asks_the_driver = dispatcher.get_current_device
        dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=capability)
        try:
            yield
        finally:
            dispatcher.get_current_device = asks_the_driver


def ptx_of(kernel: DeviceKernel, capability: Capability) -> str:
    """Its one entry has the kernel's name, and a parameter for each pointer and each scalar."""
    parameters = []
    for group in kernel.pointers:
        pointer = types.CPointer(_numba_type(group.element))
        parameters.append(pointer if group.count == 1 else types.UniTuple(pointer, group.count))
    parameters += map(_numba_type, kernel.scalars)
    with _aiming_at(capability):
        ptx, _ = cuda.compile_ptx(
            kernel.function, tuple(parameters), cc=capability, debug=False, opt=True, launch_bounds=(MOST_THREADS, 1)
        )
    (mangled,) = re.findall(r"\.entry\s+([\w$]+)", ptx)
    return re.sub(rf"(?<![\w$]){re.escape(mangled)}", kernel.name, ptx)


def cubin_of(ptx: str, capability: Capability) -> bytes:
    """A driver refuses PTX from a newer toolkit than its own, but takes the machine code."""
    linker = nvjitlink.create(1, ["-arch=sm_{}{}".format(*capability)])
    try:
        source = ptx.encode()
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), "kernel.ptx")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
        return bytes(cubin)
    finally:
        nvjitlink.destroy(linker)


@functools.cache
def _cache_folder() -> Path:
    """Named after all that the code depends on. Numba's own cache would miss a change in another file."""
    digest = hashlib.sha256(f"{importlib.metadata.version('numba-cuda')} {nvrtc.nvrtcVersion()[1:]}".encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source_digest(source).encode())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("opscope")
    return Path(root, f"cuda-{digest.hexdigest()[:16]}")


def _compiled(kernel: DeviceKernel, capability: Capability) -> bytes:
    ptx = ptx_of(kernel, capability)
    try:
        return cubin_of(ptx, capability)
    except nvjitlink.nvJitLinkError:
        # A GPU that is newer than the toolkit has a driver that can compile the PTX.
        return ptx.encode() + b"\0"


def image_of(kernel: DeviceKernel, capability: Capability) -> bytes:
    """What the driver loads, from the disk if it was compiled before."""
    path = _cache_folder() / "{}.sm_{}{}".format(kernel.name, *capability)
    with suppress(OSError):
        kept = path.read_bytes()
        # The driver is not told an image's length, so a damaged one could crash it.
        if hashlib.sha256(kept[32:]).digest() == kept[:32]:
            return kept[32:]
    progress.report(f"Compiling the GPU kernel {kernel.name}. Later runs load it from disk.")
    try:
        image = _compiled(kernel, capability)
    finally:
        progress.report("")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(image).digest() + image)
    return image
