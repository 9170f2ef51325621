"""Whether the result is the same, judged on the outputs alone.

`kinds` infers what an output is, helped by its `origins` in the net. `choices`, `detections` and `measurements` hold
each kind's rule, and `comparing` applies it, with the user's budget.
"""

from opscope_engine.analysis.compare.verdict.results.comparing import (
    Standard,
    compare_arrays,
    compare_results,
    standard_of,
)
from opscope_engine.analysis.compare.verdict.results.result import Result

__all__ = ["Result", "Standard", "compare_arrays", "compare_results", "standard_of"]
