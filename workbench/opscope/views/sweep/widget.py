"""A sweep's progress bar in a notebook. `frontend/src/sweep/` draws it."""

import threading
from typing import Any

import traitlets
from comm import get_comm_manager
from IPython.display import display

from opscope.views.view import View, command


class SweepBar(View):
    """It shows itself when it is made, and leaves nothing in the notebook once it is dismissed."""

    _bundle = "sweep"
    _status: Any = traitlets.Dict({"text": "", "share": None}).tag(sync=True)
    _cancel_target = traitlets.Unicode().tag(sync=True)

    def __init__(self, cancel: threading.Event) -> None:
        super().__init__()
        self._cancelled = cancel
        if threading.current_thread() is threading.main_thread():
            # The cell holds up this widget's own messages, so the button has another way in.
            self._cancel_target = f"opscope-cancel-{self.model_id}"
            get_comm_manager().register_target(self._cancel_target, lambda *_: cancel.set())
        self._display = display(self, display_id=True)

    def show(self, text: str, share: float | None) -> None:
        self._status = {"text": text, "share": share}

    def dismiss(self) -> None:
        get_comm_manager().targets.pop(self._cancel_target, None)
        self._display.update({}, raw=True)
        self.close()

    @command
    def _cancel(self) -> None:
        self._cancelled.set()

    def _text(self) -> str:
        return "A sweep is running."
