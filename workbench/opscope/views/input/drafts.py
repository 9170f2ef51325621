"""A file and its settings for one input, which the run gets only when they are applied."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from opscope_engine.data.inputs.reading import Feed, read_source, reading_of
from opscope_engine.data.inputs.settings import Settings, checked_settings, typed_setting
from opscope_engine.data.inputs.sources import Source, open_source
from opscope_engine.errors import FeedError, OpscopeError
from opscope_engine.graph.structure import Graph
from opscope_engine.runtime.feeds import input_name


@dataclass(frozen=True)
class Draft:
    source: Source
    settings: Settings

    def feed(self, net: Graph, name: str) -> Feed:
        return read_source(self.source, net, name, self.settings)

    def read_again(self) -> "Draft":
        """With the file as it is on disk now."""
        if not self.source.has_changed():
            return self
        is_raw = isinstance(self.source.content, bytes) and self.settings.dtype is not None
        return replace(self, source=open_source(self.source.path, raw=is_raw))


def with_source(draft: Draft | None, source: Source) -> Draft:
    """The next picture for a model needs the same treatment as the last. Other settings describe one file."""
    kept = draft.settings if draft and draft.source.kind == source.kind == "picture" else Settings()
    return Draft(source, kept)


def with_setting(draft: Draft, net: Graph, name: str, setting: str, text: str) -> Draft:
    """Empty text leaves the setting to the reader again."""
    changes = {setting: typed_setting(setting, text) if text else None}
    if setting == "values":
        changes |= {"mean": None, "scale": None}
    elif setting in ("mean", "scale") and text:
        # Of a preset, the half that was not typed over stays.
        changes["values"] = None
        with suppress(OpscopeError):
            if reading := reading_of(draft.feed(net, name)):
                changes = {"mean": reading.made.mean, "scale": reading.made.scale} | changes
    return replace(draft, settings=checked_settings(draft.settings.stated | changes))


def by_name(net: Graph, given: Mapping[Any, Any]) -> dict[Any, Any]:
    """Binding ids become names. A feed for an input that the net lacks just now keeps its key."""
    named = {}
    for key, value in given.items():
        try:
            named[input_name(net, key)] = value
        except FeedError:
            named[key] = value
    return named
