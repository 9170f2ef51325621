"""The one device of this process."""

import functools
import threading

from opscope_engine.backends.cuda.device import Device
from opscope_engine.backends.cuda.jit.dialect import SIMULATED

_OPENING = threading.Lock()


@functools.cache
def _opened() -> Device:
    if SIMULATED:
        from opscope_engine.backends.cuda.simulator import Simulator

        return Simulator()
    from opscope_engine.backends.cuda.driver import Gpu

    return Gpu()


def device() -> Device:
    with _OPENING:
        return _opened()
