"""The builder: a workbench that opens on its canvas."""

import os
from collections.abc import Mapping
from typing import Any

from opscope.state.stepping.following import feeds_that_fit
from opscope.views.stepper.widget import Stepper
from opscope.views.workbench import Workbench
from opscope_engine.graph import Net
from opscope_engine.runtime import Executor, check_feeds
from opscope_engine.tensors import Array


class _PatientStepper(Stepper):
    """A net that is being built may lack the inputs that its feeds are for, or not be fit to feed at all."""

    def _first_feeds(self, executor: Executor, given: Mapping[str, Any] | None) -> tuple[dict[str, Array], str]:
        net = executor.net
        if given is not None and (net.inputs or not isinstance(given, Mapping)):
            check_feeds(net, given, partial=True)
        return feeds_that_fit(net, given or {})


class Builder(Workbench):
    """A canvas on which to build a net, or to change one, over a stepper that runs it.

    `net` is the live net: edits made in Python appear on the canvas. A feed is used whenever its input can take it.
    """

    _stepper_type = _PatientStepper

    def __init__(self, net_or_path: Net | str | os.PathLike[str] | bytes | None = None, feeds: Any = None) -> None:
        super().__init__(Net() if net_or_path is None else net_or_path, feeds)
        self._document.selection = None
        self.editing = True
