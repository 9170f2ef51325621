"""A widget's latency in real JupyterLab, over the release's. Two notebooks of one server take turns."""

import argparse
import sys
from contextlib import ExitStack, contextmanager

from benchmarks.release import released_paths
from tests.browser.lab import REPOSITORY, find_chromium, running_lab

LIMIT = 0.6

_IMPORT = """import sys
sys.path[:0] = {paths!r}
import opscope
assert opscope.__file__.startswith(sys.path[1]), opscope.__file__
"""


def rounds_asked(description, default):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=default)
    return parser.parse_args().rounds


@contextmanager
def both_notebooks(cell):
    """Today's notebook and the release's. Each has imported its `opscope`, and has run `cell`."""
    chromium = find_chromium()
    if chromium is None:
        sys.exit("This benchmark needs Chromium: put `chromium` on PATH, or its path in OPSCOPE_CHROMIUM.")
    today = [str(REPOSITORY / root) for root in ("engine", "workbench")]
    with released_paths() as released, running_lab(chromium) as lab, ExitStack() as stack:
        yield [stack.enter_context(lab.notebook(_IMPORT.format(paths=paths) + cell)) for paths in (today, released)]


def judge(rows):
    """Print each row's milliseconds, today's and the release's, and exit with an error if one is over the limit."""
    print(f"{'':<24} {'today':>8} {'release':>8} {'ratio':>6}")
    for label, (today, released) in rows.items():
        print(f"{label:<24} {today:5.0f} ms {released:5.0f} ms {today / released:6.2f}")
    if slow := [label for label, (today, released) in rows.items() if today > LIMIT * released]:
        sys.exit(f"Over {LIMIT} of the release's time: {', '.join(slow)}.")
