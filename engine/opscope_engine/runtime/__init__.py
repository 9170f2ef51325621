"""Running a net: one plan, one loop, and the views of it that callbacks, steps and widgets get."""

from opscope_engine.runtime.executor import Executor
from opscope_engine.runtime.feeds import check_feeds
from opscope_engine.runtime.seeding import seeded_feeds
from opscope_engine.runtime.session import Session, is_refusal
from opscope_engine.runtime.step import OperatorInfo, Pause, Step

__all__ = ["Executor", "OperatorInfo", "Pause", "Session", "Step", "check_feeds", "is_refusal", "seeded_feeds"]
