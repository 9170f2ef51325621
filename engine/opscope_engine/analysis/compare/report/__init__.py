"""What a comparison returns, and its forms as text and as files."""

from opscope_engine.moved_modules import moved_names

__getattr__ = moved_names("analysis.compare.report.report", "Report")
