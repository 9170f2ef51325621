"""The first release's source, for times that are measured beside today's."""

import io
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

COMMIT = "74e100e"
_ROOTS = ("engine", "workbench")


@contextmanager
def released_paths():
    """The folders to put first on a process's PYTHONPATH. They come from this repository's history."""
    archive = subprocess.check_output(["git", "archive", COMMIT, *_ROOTS], cwd=Path(__file__).parents[1])
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
        yield [str(Path(folder, root)) for root in _ROOTS]
