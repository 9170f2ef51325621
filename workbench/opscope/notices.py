"""A passing line for whoever is waiting at a terminal or a notebook. Logs, and notebooks under test, get none."""

import sys
from typing import Any

_shown: dict[str, Any] = {}
"""The display of the cell that is running, by the id of its request."""

_lines: list[Any] = []
"""The notice that a terminal shows, if any."""


def show_notice(text: str) -> None:
    """Put `text` in the place of the last notice. An empty one leaves nothing behind."""
    if request := interactive_request():
        _show_in_notebook(request, text)
    elif has_terminal():
        from opscope.meter import Meter

        while _lines:
            _lines.pop().close()
        if text:
            _lines.append(Meter(sys.stderr, desc=text, bar_format="opscope: {desc}"))


def has_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def interactive_request() -> str | None:
    """Tools that run a notebook with nobody watching say that they cannot answer `input()`."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(getattr(shell, "kernel", None), "get_parent"):
        return None
    request = shell.kernel.get_parent() if shell else {}
    return request["header"]["msg_id"] if request.get("content", {}).get("allow_stdin") else None


def _show_in_notebook(request: str, text: str) -> None:
    from IPython.display import display

    data = {"text/plain": text} if text else {}
    if request in _shown:
        _shown[request].update(data, raw=True)
    elif text:
        _shown.clear()
        _shown[request] = display(data, raw=True, display_id=True)
