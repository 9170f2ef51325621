"""For people who write kernels: their own ops and kernels, and the arena that tries one against a baseline."""

from opscope_engine.analysis.arena.arena import Arena
from opscope_engine.analysis.arena.registration import register_kernel, register_op, unregister

__all__ = ["Arena", "register_kernel", "register_op", "unregister"]
