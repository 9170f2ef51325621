"""One comparison over a data set.

`samples` reads the data set, `examining` compares its samples here and `cluster` on Dask. Both give their outcomes in
the samples' order, so `tally` adds up the very same `report` from either.
"""

from opscope_engine.analysis.sweep.report import SweepReport
from opscope_engine.analysis.sweep.sweeping import run_sweep
from opscope_engine.analysis.sweep.tally import Progress

__all__ = ["Progress", "SweepReport", "run_sweep"]
