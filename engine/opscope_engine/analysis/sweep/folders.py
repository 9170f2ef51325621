"""Which files in a folder are samples, and which are their dumps."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from opscope_engine.analysis.compare.dumps import dump_name, name_key, natural_order
from opscope_engine.errors import FormatError


def sample_paths(folder: Path, inputs: Collection[str]) -> list[Path]:
    """Every file at any depth, with 2 before 10. A subfolder that has a file named for each input is one sample."""
    if not folder.is_dir():
        raise FormatError(f"there is no folder {str(folder)!r}; expected one with a file for each sample")
    return list(_walk(folder, inputs, {folder.resolve()}))


def input_files(folder: Path, inputs: Collection[str]) -> dict[str, Path]:
    """The files that are named after inputs."""
    files = {name_key(path.stem): path for path in _entries(folder) if not path.is_dir()}
    return {name: files[name_key(name)] for name in inputs if name_key(name) in files}


class DumpFolder:
    """Holds the dumps of the sample `cats/1.png` as the folder `cats/1`, or as a file such as `cats/1.npz`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listings: dict[Path, dict[str, Path]] = {}

    def of(self, sample: str) -> Path:
        path = PurePosixPath(sample)
        parent = self._folder / path.parent
        if parent not in self._listings:
            self._listings = {parent: {dump_name(entry.name): entry for entry in _entries(parent)}}
        for name in (path.name, path.stem):
            if name in self._listings[parent]:
                return self._listings[parent][name]
        raise FormatError(f"it has no dumps: expected the folder {path.stem!r} or the file {path.stem + '.npz'!r}")


def _walk(folder: Path, inputs: Collection[str], outer: set[Path]) -> Iterator[Path]:
    for path in _entries(folder):
        try:
            is_sample = not path.is_dir() or len(input_files(path, inputs)) == len(inputs)
        except (FormatError, OSError):
            # Reading it will say what is wrong, and the rest go on.
            is_sample = True
        if is_sample:
            yield path
        elif path.resolve() not in outer:
            yield from _walk(path, inputs, outer | {path.resolve()})


def _entries(folder: Path) -> list[Path]:
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError as error:
        raise FormatError(f"cannot list {str(folder)!r}: {error.strerror}") from None
    return [folder / name for name in sorted(map(Path, names), key=natural_order)]
