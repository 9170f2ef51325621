"""The thresholds that a user has set in a workbench, which outlast the boxes that they were set on."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from opscope_engine.analysis.nms.inputs import Settings


class Tuning:
    """Only changes are kept, so a threshold that was left alone follows an edit of the model's node."""

    def __init__(self) -> None:
        self._changes: dict[Hashable, list[dict[str, Any]]] = {}
        self._on_show: tuple[Hashable, Settings] | None = None

    def put_away(self, sides: tuple[Settings, ...]) -> None:
        if self._on_show:
            source, own = self._on_show
            self._changes[source] = [
                {name: value for name, value in vars(side).items() if value != getattr(own, name)} for side in sides
            ]
        self._on_show = None

    def sides_for(self, source: Hashable, own: Settings) -> tuple[Settings, ...]:
        """`own` are the settings that this source of boxes comes with."""
        self._on_show = source, own
        return tuple(replace(own, **changes) for changes in self._changes.get(source, [{}]))
