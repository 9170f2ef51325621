"""A decoder's prompt, and the tokens that it generates greedily."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opscope_engine.data.streams.stream import Stream, check_counts, check_net
from opscope_engine.errors import FeedError, FormatError, InvalidError, UnsupportedError
from opscope_engine.files import as_path
from opscope_engine.formats.content import local_path
from opscope_engine.graph import Net
from opscope_engine.optional import missing
from opscope_engine.runtime import Session
from opscope_engine.runtime.feeds import check_feeds, takes
from opscope_engine.tensors import Array

_MADE = ("input_ids", "attention_mask", "position_ids", "cache_position", "use_cache_branch")


@dataclass(frozen=True, eq=False)
class Generation:
    tokens: list[int]
    """Without the prompt."""
    text: str | None
    logits: Array = field(repr=False)
    """`[tokens, vocabulary]`: those from which each token was chosen."""


class Prompt(Stream):
    """Token ids or text for a decoder, which then generates up to `tokens` more, or until one of `stop`.

    `tokenizer` is a `tokenizers.Tokenizer` or its tokenizer.json. `feeds` go with every run.
    """

    _unit = "token"

    def __init__(
        self,
        prompt: str | Iterable[int],
        net: Net,
        *,
        tokenizer: Any = None,
        tokens: int = 20,
        stop: Iterable[int] = (),
        feeds: Mapping[Any, Any] | None = None,
    ) -> None:
        check_net(net, "Prompt")
        check_counts(tokens=tokens)
        if tokens is None:
            raise InvalidError("tokens must be a whole number from 1 up, since a decoder may never stop")
        if "input_ids" not in net.inputs or not net.outputs:
            raise FeedError(f"a decoder has an input 'input_ids', and logits as an output; {takes(net)}")
        self._length, self._stop = tokens, set(_ids(stop, "stop"))
        self._tokenizer = None if tokenizer is None else _opened(tokenizer)
        if isinstance(prompt, str):
            if self._tokenizer is None:
                raise InvalidError("a prompt of text needs tokenizer=, such as the model's tokenizer.json")
            prompt = self._tokenizer.encode(prompt).ids
        self._ids = _ids(prompt, "the prompt")
        if not self._ids:
            raise InvalidError("the prompt has no tokens")
        self._others = check_feeds(net, {} if feeds is None else feeds, partial=True)
        if "input_ids" in self._others:
            raise FeedError("input 'input_ids' takes the prompt, so it cannot be among the feeds too")
        self._made = {name: info for name, info in net.inputs.items() if name in _MADE and name not in self._others}
        # Whatever else it takes can only be carried. Without such a cache, each run gets all tokens so far.
        self._has_cache = any(name not in _MADE and name not in self._others for name in net.inputs)
        self._logits = "logits" if "logits" in net.outputs else next(iter(net.outputs))
        check_feeds(net, self._feeds_after(()) or {}, partial=True)

    def generate(self, session: Session) -> Generation:
        """Reset a session that was made with `carry`, and take the likeliest token again and again."""
        if not isinstance(session, Session) or (self._has_cache and not session.carried):
            raise InvalidError("generate needs a Session that carries the decoder's cache: Session(net, carry=True)")
        session.reset()
        chosen: list[int] = []
        logits = []
        while (feeds := self._feeds_after(chosen)) is not None:
            outputs = session.run(feeds)
            chosen.append(self._choice(outputs))
            logits.append(self._last_logits(outputs).copy())
        return Generation(chosen, None if self._tokenizer is None else self._tokenizer.decode(chosen), np.stack(logits))

    def __repr__(self) -> str:
        return f"<Prompt {self._caption(())!r}, for up to {self._length} tokens>"

    def _feeds_after(self, chosen: Sequence[int]) -> dict[str, Array] | None:
        if len(chosen) == self._length or (chosen and chosen[-1] in self._stop):
            return None
        ids = [*self._ids, *chosen]
        past = len(ids) - 1 if chosen and self._has_cache else 0
        positions = range(past, len(ids))
        values = dict(zip(_MADE, (ids[past:], [1] * len(ids), positions, positions, [past > 0]), strict=True))
        feeds = {}
        for name, info in self._made.items():
            try:
                array = np.array(values[name], info.dtype)
            except OverflowError:
                raise FeedError(f"input {name!r} is {info}, which cannot hold {max(*ids, len(ids))}") from None
            rank = 2 if info.shape is None else len(info.shape)
            feeds[name] = array.reshape(*[1] * (rank - 1), -1) if rank or array.size > 1 else array.reshape(())
        return self._others | feeds

    def _last_logits(self, outputs: Mapping[str, Array]) -> Array:
        logits = outputs[self._logits]
        if not logits.size or not logits.ndim or logits.shape[-1] < 2:
            raise FeedError(f"output {self._logits!r} has the shape {list(logits.shape)}, so it holds no logits")
        return logits.reshape(-1, logits.shape[-1])[-1]

    def _choice(self, outputs: Mapping[str, Array]) -> int:
        logits = self._last_logits(outputs)
        if np.isnan(logits).any():
            raise FeedError(f"output {self._logits!r} holds NaN, so no token is the likeliest")
        return int(logits.argmax())

    def _caption(self, chosen: Sequence[int]) -> str:
        ids = [*self._ids, *chosen]
        if self._tokenizer is None:
            return " ".join(map(str, ids))
        return self._tokenizer.decode(ids, skip_special_tokens=False)


def _ids(given: Any, what: str) -> list[int]:
    try:
        ids = np.array(list(given) if isinstance(given, Iterable) and not isinstance(given, bytes) else given)
    except ValueError:
        ids = np.array(None)
    if ids.size and (ids.dtype.kind not in "iu" or ids.size != max(ids.shape, default=1) or ids.min() < 0):
        raise InvalidError(f"{what} must be one row of token ids, whole numbers from 0 up")
    return ids.ravel().tolist()


def _opened(tokenizer: Any) -> Any:
    if absence := missing("tokenizers"):
        raise UnsupportedError(absence)
    from tokenizers import Tokenizer

    if isinstance(tokenizer, Tokenizer):
        opened = Tokenizer.from_str(tokenizer.to_str())
    else:
        path = local_path(tokenizer) if isinstance(tokenizer, str) else as_path(tokenizer, "a tokenizer.json")
        try:
            opened = Tokenizer.from_file(os.fspath(path))
        except Exception as error:  # It raises no narrower kind.
            raise FormatError(f"{os.fspath(path)!r} cannot be read as a tokenizer.json: {error}") from None
    # Some files keep these from training, and the mask would count the padding as tokens.
    opened.no_padding()
    opened.no_truncation()
    return opened
