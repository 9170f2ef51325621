"""A data set, read one sample at a time."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from opscope_engine.analysis.sweep.folders import DumpFolder, input_files, sample_paths
from opscope_engine.data.inputs.assigning import assign
from opscope_engine.data.inputs.reading import Feed, reading_of
from opscope_engine.data.inputs.settings import Settings
from opscope_engine.data.inputs.sources import open_source
from opscope_engine.errors import InvalidError, OpscopeError
from opscope_engine.files import as_path
from opscope_engine.graph import Net
from opscope_engine.runtime import check_feeds
from opscope_engine.runtime.feeds import is_file_or_picture
from opscope_engine.tensors import Array

_MOST_FAILURES_IN_A_ROW = 100
"""An iterator may go on after it has raised, as `map` does. One that only ever raises must not be asked for ever."""


@dataclass(frozen=True)
class Sample:
    index: int
    name: str
    """Its path in the data set's folder, or as it was given; else its index."""
    feeds: Mapping[str, Array] = field(default_factory=dict)
    dumps: Any = None
    notes: tuple[str, ...] = ()
    error: str = ""
    """Why it could not be read."""


class DataSet:
    """`dumps` holds each sample's dumps. With `are_paired`, the samples bring them along as `(feeds, dumps)`."""

    def __init__(self, net: Net, samples: Any, settings: Settings, dumps: DumpFolder | None, are_paired: bool) -> None:
        self._net, self._settings, self._dumps, self._are_paired = net, settings, dumps, are_paired
        self.is_partial = False
        """Whether a sample may leave inputs to the carried state."""
        self._folder: Path | None = None
        if isinstance(samples, str | os.PathLike):
            self._folder = as_path(samples, "a folder of samples")
            samples = sample_paths(self._folder, net.inputs)
        elif isinstance(samples, Mapping):
            raise InvalidError("samples must be a folder or an iterable of feeds, not one mapping; try [feeds]")
        try:
            self._items = iter(samples)
        except TypeError:
            found = type(samples).__name__
            raise InvalidError(f"samples must be a folder or an iterable of feeds, not a {found}") from None
        self.total = _length(samples)

    def __iter__(self) -> Iterator[Sample]:
        failures = 0
        for index in count():
            try:
                item = next(self._items)
            except StopIteration:
                return
            except Exception as error:
                yield Sample(index, str(index), error=f"the iterable raised {reason(error)}")
                failures += 1
                if failures == _MOST_FAILURES_IN_A_ROW:
                    return
            else:
                failures = 0
                yield self._sample(index, item)

    def _sample(self, index: int, item: Any) -> Sample:
        source, dumps = item if self._are_paired and isinstance(item, tuple) and len(item) == 2 else (item, None)
        name = key = str(index)
        if isinstance(source, str | os.PathLike):
            name = Path(source).relative_to(self._folder).as_posix() if self._folder else os.fsdecode(source)
            key = name if self._folder else os.path.basename(name)
        sample = Sample(index, name)
        try:
            if self._dumps is not None:
                dumps = self._dumps.of(key)
            elif self._are_paired and dumps is None:
                raise InvalidError("with nothing to compare against, each sample must be a pair (feeds, dumps)")
            if isinstance(dumps, str | os.PathLike):
                # A worker has a working folder of its own.
                dumps = as_path(dumps, "dumped tensors").absolute()
            feeds = self._feeds(source)
            readings = filter(None, map(reading_of, feeds.values()))
            notes = tuple(f"assumed for {each.name!r}: {text}" for each in readings for _, text in each.assumed)
            # These are copies, so a generator may fill the same array again.
            return replace(
                sample, feeds=check_feeds(self._net, feeds, partial=self.is_partial), dumps=dumps, notes=notes
            )
        except Exception as error:
            return replace(sample, error=reason(error))

    def _feeds(self, given: Any) -> Mapping[Any, Any]:
        if isinstance(given, Mapping):
            files = [(key, value) for key, value in given.items() if self._is_file(key, value)]
            return {**given, **self._read(files)}
        if reading := reading_of(given):
            return {reading.name: given}
        if isinstance(given, str | os.PathLike) and (path := as_path(given, "a sample's file")).is_dir():
            return self._read(list(input_files(path, self._net.inputs).items()))
        return self._read([(None, given)])

    def _is_file(self, key: Any, value: Any) -> bool:
        return key in self._net.inputs and is_file_or_picture(value, self._net.inputs[key])

    def _read(self, files: Sequence[tuple[str | None, Any]]) -> dict[str, Feed]:
        if not files:
            return {}
        raw = self._settings.dtype is not None and len(files) == 1
        return assign(self._net, [(name, open_source(file, raw=raw)) for name, file in files], self._settings)


def reason(error: BaseException) -> str:
    return str(error) if isinstance(error, OpscopeError) else f"{type(error).__name__}: {error}"


def _length(samples: Iterable[Any]) -> int | None:
    """Data loaders have a `__len__` even where they cannot tell."""
    try:
        return len(samples) if isinstance(samples, Sized) else None
    except (TypeError, NotImplementedError, OverflowError):
        return None
