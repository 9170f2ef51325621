"""Why the backend cannot be used here. This module imports without the extra."""

import ctypes
import functools
import os
import sys

from opscope_engine.errors import OpscopeError
from opscope_engine.optional import install_command, missing

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


def _has_driver() -> bool:
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return False
    return True


@functools.cache
def obstacle() -> str | None:
    if absence := missing("numba_cuda"):
        return absence
    # Widgets ask on every machine, so most get their answer before the slow import.
    if os.environ.get("NUMBA_ENABLE_CUDASIM", "0") == "0" and not _has_driver():
        return f"there is no NVIDIA GPU here: its driver library, {_DRIVER}, cannot be loaded"
    try:
        from opscope_engine.backends.cuda.opening import device

        device()
    except ImportError as error:
        return f"numba_cuda is incomplete ({error}). Install it with: {install_command('numba_cuda')}"
    except OpscopeError as error:
        return str(error)
    return None
