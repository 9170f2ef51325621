"""Finding the op at fault.

`sides` gets the other side's tensors, and `naming` and `matching` pair them with ours. `evidence` runs each node again
on the other side's inputs, `limits` and `judging` say whether its own error is too large, and `report` holds it all.
"""

from opscope_engine.analysis.compare.comparer import Comparer, compare
from opscope_engine.analysis.compare.findings import Finding
from opscope_engine.analysis.compare.options import Options
from opscope_engine.analysis.compare.report import Report

__all__ = ["Comparer", "Finding", "Options", "Report", "compare"]
