"""tqdm, as opscope uses it. It is slow to import, so import this where it is needed."""

import shutil
import threading
from typing import Any, TextIO

from tqdm import tqdm


class Meter(tqdm):
    """It leaves nothing behind: no line, no monitor thread, and no semaphore for other processes."""

    monitor_interval = 0
    _lock = threading.RLock()

    def __init__(self, file: TextIO, **options: Any) -> None:
        # tqdm would draw nothing on a terminal that states no size.
        columns, rows = shutil.get_terminal_size()
        super().__init__(file=file, leave=False, miniters=1, ncols=columns - 1, nrows=rows, **options)
