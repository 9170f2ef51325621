"""A long job's progress: a bar with a Cancel button in a notebook, tqdm's on a terminal, and nothing in a log."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeAlias

from opscope.notices import has_terminal, interactive_request

ShowProgress: TypeAlias = Callable[[int, int | None, str], None]
"""Gets how many are done, how many there are if that is known, and a remark."""


@contextmanager
def progress_bar(cancel: threading.Event) -> Iterator[ShowProgress]:
    """It is redrawn a few times a second at most, and is gone after the block. Its button sets `cancel`."""
    from opscope.meter import Meter

    with ExitStack() as stack:
        widget = None
        if interactive_request():
            from opscope.views.sweep.widget import SweepBar

            widget = SweepBar(cancel)
            stack.callback(widget.dismiss)
        is_drawn = widget is None and has_terminal()
        file = sys.stderr if is_drawn else stack.enter_context(open(os.devnull, "w", encoding="utf-8"))
        meter = stack.enter_context(Meter(file, bar_format="{n:,} done"))

        def show(done: int, total: int | None, remark: str) -> None:
            meter.total, meter.postfix = total, remark
            meter.bar_format = "{n:,} of {total:,} done{postfix}" if total else "{n:,} done{postfix}"
            meter.bar_format += ", {remaining} left" if total and 1 < done < total else ""
            meter.bar_format += " |{bar}|" if total and is_drawn else ""
            if done <= 1:
                # The first one also compiles kernels, so the pace is taken from there on.
                meter.n = meter.last_print_n = done
                meter.last_print_t = time.time()
                meter.refresh()
            elif not meter.update(done - meter.n):
                return
            if widget is not None:
                widget.show(str(meter), min(done / total, 1.0) if total else None)

        yield show
