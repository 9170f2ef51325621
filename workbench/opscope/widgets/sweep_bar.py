"""A sweep's progress bar in a notebook. `frontend/src/sweep/` draws it."""

import threading
from typing import Any

import traitlets
from IPython.display import display

from opscope.widgets.view import View, command


class SweepBar(View):
    """It shows itself when it is made, and leaves nothing in the notebook once it is dismissed."""

    _bundle = "sweep"
    _status: Any = traitlets.Dict({"text": "", "share": None}).tag(sync=True)
    _busy_comm = traitlets.Unicode().tag(sync=True)

    def __init__(self, cancel: threading.Event) -> None:
        super().__init__()
        self._cancelled = cancel
        if threading.current_thread() is threading.main_thread():
            self._busy_comm = self.model_id
        self._display = display(self, display_id=True)

    def show(self, text: str, share: float | None) -> None:
        self._status = {"text": text, "share": share}

    def dismiss(self) -> None:
        self._display.update({}, raw=True)
        self.close()

    @command
    def _cancel(self) -> None:
        self._cancelled.set()

    def _text(self) -> str:
        return "A sweep is running."
