"""Named parameters, apart from any net."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self

import numpy as np

from opscope_engine.errors import FormatError, InvalidError, ShapeError
from opscope_engine.formats import parameters
from opscope_engine.graph import Net, arguments
from opscope_engine.graph.editing import one_change
from opscope_engine.graph.structure import unused_name
from opscope_engine.tensors import Array, TensorInfo, as_array

_Place = tuple[tuple[tuple[str, str], ...], str]
"""The way into a subgraph, as pairs of node and attribute, and a constant's name there."""

_SHOWN = 6


class Scope(MutableMapping[str, Array]):
    """Arrays by name. Like a dict, it holds the arrays that it is given, not copies.

    Two scopes are equal if they have the same names, and under each the same dtype, shape and bits.
    """

    def __init__(self, arrays: Mapping[str, Any] | None = None) -> None:
        if arrays is not None and not isinstance(arrays, Mapping):
            raise InvalidError(f"a Scope takes a mapping of names to arrays, not a {type(arrays).__name__}")
        self._arrays: dict[str, Array] = {}
        self.update(arrays or {})

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview, copy: bool = True) -> Self:
        """Restore what `to_bytes` gave. With `copy=False` the arrays are views of `data`, and keep it alive."""
        try:
            buffer = memoryview(data).cast("B")
        except (TypeError, ValueError):
            raise FormatError(f"expected the bytes of a Scope in one piece, not a {type(data).__name__}") from None
        try:
            if not parameters.recognises(buffer) and bytes(buffer[4:8]).isalnum():
                raise FormatError(f"it is another kind of file, with the identifier {bytes(buffer[4:8])!r}")
            views = parameters.read(buffer)
        except FormatError as error:
            raise FormatError(f"cannot restore a Scope: {error}") from None
        scope = cls()
        scope._arrays = {name: view.copy() for name, view in views.items()} if copy else views
        return scope

    @classmethod
    def from_net(cls, net: Net, names: Iterable[str] | None = None) -> Self:
        """A net's constants, all or some, as its own read-only arrays. One in a subgraph is `node/attribute/name`."""
        weights = _weights(net)
        scope = cls()
        scope._arrays = {name: weights[name][1] for name in _chosen(names, weights, "the net has no constant")}
        return scope

    def to_bytes(self, names: Iterable[str] | None = None) -> bytes:
        """All or some of the arrays as one FlatBuffer, in the layout of Paddle-Lite's combined parameters."""
        return parameters.to_bytes({name: self[name] for name in _chosen(names, self, "the scope has no parameter")})

    def apply(self, net: Net) -> None:
        """Replace the net's constants of these names with copies. If one does not fit, the net stays as it was."""
        weights, changes = _weights(net), {}
        for name in _chosen(self, weights, "the net has no constant"):
            (place, old), new = weights[name], self[name]
            if (new.shape, new.dtype.name) != (old.shape, old.dtype.name):
                given, held = TensorInfo(new.shape, new.dtype), TensorInfo(old.shape, old.dtype)
                raise ShapeError(f"parameter {name!r} is {given}, but the net's constant is {held}")
            if new is not old:
                changes[place] = new
        if changes:
            with one_change(net):
                _set_weights(net, changes)

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def __setitem__(self, name: str, value: Any) -> None:
        arguments.checked_name(name, "a parameter")
        try:
            array = as_array(value)
            arguments.checked_dtype(array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype)
        except InvalidError as error:
            raise InvalidError(f"parameter {name!r}: {error}") from None
        self._arrays[name] = array

    def __delitem__(self, name: str) -> None:
        del self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return self.keys() == other.keys() and all(_same_bits(array, other[name]) for name, array in self.items())

    def __repr__(self) -> str:
        shown = [f"{name!r} {TensorInfo(array.shape, array.dtype)}" for name, array in list(self.items())[:_SHOWN]]
        if len(self) > _SHOWN:
            shown.append(f"and {len(self) - _SHOWN:,} more")
        return f"<Scope: {', '.join(shown) or 'empty'}>"


def _same_bits(a: Array, b: object) -> bool:
    if not isinstance(b, np.ndarray) or (a.shape, a.dtype.name) != (b.shape, b.dtype.name):
        return False
    return a.tolist() == b.tolist() if a.dtype.kind == "O" else a.tobytes() == b.astype(a.dtype, copy=False).tobytes()


def _chosen(names: Iterable[str] | None, among: Mapping[str, Any], refusal: str) -> list[str]:
    chosen = arguments.listed_names(among if names is None else names, "names=")
    for name in chosen:
        if not isinstance(name, str) or name not in among:
            raise InvalidError(f"{refusal} {name!r}")
    return chosen


def _weights(net: Net) -> dict[str, tuple[_Place, Array]]:
    if not isinstance(net, Net):
        raise InvalidError(f"expected a Net, not a {type(net).__name__}")
    weights: dict[str, tuple[_Place, Array]] = {name: (((), name), array) for name, array in net.constants.items()}
    for node in net.nodes:
        for attribute, body in node.attrs.items():
            for name, ((path, inner), array) in _weights(body).items() if isinstance(body, Net) else ():
                place = (((node.name, attribute), *path), inner)
                weights[unused_name(f"{node.name}/{attribute}/{name}", weights)] = (place, array)
    return weights


def _set_weights(net: Net, changes: Mapping[_Place, Array]) -> None:
    if own := {name: array for (path, name), array in changes.items() if not path}:
        net.set_constants(own)
    nodes = {node.name: node for node in net.nodes}
    for step in dict.fromkeys(path[0] for path, _ in changes if path):
        node, attribute = step
        body = nodes[node].attrs[attribute].copy()
        _set_weights(body, {(path[1:], name): array for (path, name), array in changes.items() if path[:1] == (step,)})
        net.set_attrs(node, check=False, **{attribute: body})
