"""Whether the result is the same, judged on the outputs alone."""

from opscope_engine.analysis.compare.verdict.results.comparing import Result, compare_results

__all__ = ["Result", "compare_results"]
