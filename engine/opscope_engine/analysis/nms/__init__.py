"""Non-maximum suppression on arrays, and why each box was kept or dropped."""

from opscope_engine.moved_modules import moved_names

__getattr__ = moved_names("analysis.nms.functions", "explain_nms", "nms", "nms_keep")
