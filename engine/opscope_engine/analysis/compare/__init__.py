"""Finding the op at fault.

`sides` and `runtimes` get the other side's tensors, and `alignment` pairs them with ours. `verdict` judges the outputs
and each node's own error, and `report` holds it all.
"""

from opscope_engine.analysis.compare.comparer import Comparer, compare
from opscope_engine.analysis.compare.expect import Expect
from opscope_engine.analysis.compare.options import Options
from opscope_engine.analysis.compare.report.report import Report
from opscope_engine.analysis.compare.verdict.findings import Finding

__all__ = ["Comparer", "Expect", "Finding", "Options", "Report", "compare"]
