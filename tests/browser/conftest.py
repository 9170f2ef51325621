from contextlib import ExitStack

import pytest

from tests.browser.lab import find_chromium, running_lab
from tests.corpus import missing


@pytest.fixture(scope="session")
def lab():
    chromium = find_chromium()
    if chromium is None:
        missing("no Chromium: put `chromium` on PATH, or its path in OPSCOPE_CHROMIUM")
    with running_lab(chromium) as lab:
        yield lab


@pytest.fixture
def open_notebook(lab):
    """`open_notebook(*cells, run=True, width=1400, height=1000)` gives a `Notebook`, which is shut down afterwards."""
    with ExitStack() as stack:
        yield lambda *cells, **options: stack.enter_context(lab.notebook(*cells, **options))
