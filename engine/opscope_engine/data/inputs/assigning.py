"""Files and pictures among the feeds of a workbench or a command, each read for its input."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from opscope_engine.data.inputs.reading import Feed, Reading, likely_inputs, read_source, reading_of
from opscope_engine.data.inputs.settings import APPLICABLE, Settings
from opscope_engine.data.inputs.sources import Source, open_source
from opscope_engine.errors import FeedError, InvalidError, OpscopeError
from opscope_engine.graph.structure import Graph
from opscope_engine.runtime.feeds import accepted, check_feeds, input_name, is_file_or_picture
from opscope_engine.tensors import TensorInfo


def read_feeds(net: Graph, feeds: Any) -> Any:
    """A mapping with its files and pictures read, or one of those alone. The rest is left for the run to check."""
    if reading := reading_of(feeds):
        return {reading.name: feeds}
    if isinstance(feeds, str | bytes) or is_file_or_picture(feeds, TensorInfo()):
        return assign(net, [(None, open_source(feeds))], Settings())
    if not isinstance(feeds, Mapping) or not net.inputs:
        return feeds
    return {key: read_feed(net, key, value) for key, value in feeds.items()}


def read_feed(net: Graph, key: Any, value: Any) -> Any:
    """A feed that was read for an input which has changed since is read again."""
    name = input_name(net, key)
    if reading := reading_of(value):
        with suppress(FeedError):
            if check_feeds(net, {name: value}, partial=True)[name].dtype == reading.array.dtype:
                return value
        return read_source(reading.source, net, name, reading.given)
    if is_file_or_picture(value, accepted(net, name)):
        return read_source(open_source(value), net, name, Settings())
    return value


def assign(net: Graph, sources: Sequence[tuple[str | None, Source]], settings: Settings) -> dict[str, Feed]:
    """An .npz file names its inputs. Other sources without a name go to those that remain, in order."""
    for setting in settings.stated:
        if not any(setting in APPLICABLE[source.kind] for _, source in sources):
            kinds = " or ".join(kind for kind, names in APPLICABLE.items() if setting in names)
            raise InvalidError(f"{setting} is a setting for an input that is a {kinds}, and none was given")
    chosen: dict[str, Source] = {}
    nameless = []
    for name, source in sources:
        keys = [name] if name is not None else _keys_of(source, net, settings)
        if not keys:
            nameless.append(source)
        for key in keys:
            if (found := input_name(net, key)) in chosen:
                raise FeedError(f"input {found!r} is given twice")
            chosen[found] = source
    for source in nameless:
        remaining = likely_inputs(source, net, [name for name in net.inputs if name not in chosen])
        if not remaining:
            raise FeedError(f"no input is left for {source.label}: the model's inputs are {list(net.inputs)}")
        chosen[remaining[0]] = source
    return {name: read_source(source, net, name, settings.only_for(source.kind)) for name, source in chosen.items()}


def _keys_of(source: Source, net: Graph, settings: Settings) -> list[str]:
    """`numpy.savez` makes up a name for an array that was given none."""
    if not isinstance(source.content, dict) or settings.key is not None:
        return []
    return [] if len(source.content) == 1 and source.content.keys().isdisjoint(net.inputs) else list(source.content)


def readings_in(net: Graph, feeds: Mapping[Any, Any]) -> dict[str, Reading]:
    """By input, for those of the feeds that came from a file or a picture, and that the net can take."""
    readings = {}
    for key, value in feeds.items():
        with suppress(OpscopeError):
            if reading := reading_of(read_feed(net, key, value)):
                readings[input_name(net, key)] = reading
    return readings


def assumptions_text(feeds: Mapping[Any, Any]) -> str:
    readings = [reading for reading in map(reading_of, feeds.values()) if reading and reading.assumed]
    return " ".join(
        f"Assumed of {reading.source.label} for {reading.name!r}: {' '.join(text for _, text in reading.assumed)}"
        for reading in readings
    )
