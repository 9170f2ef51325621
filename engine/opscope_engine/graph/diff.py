"""What differs between two nets. Numbers are compared by their bits: NaN equals NaN, and -0.0 is not 0.0."""

import reprlib
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.graph.inference import Path
from opscope_engine.graph.net import Net
from opscope_engine.graph.structure import Function, Node, OpaqueAttribute, parts_of, subgraphs
from opscope_engine.tensors import Array, Quantization, TensorInfo, shape_text

T = TypeVar("T")

_CHUNK = 1 << 20
"""Weights are compared a piece at a time, so that mapped ones need no copy."""


@dataclass(frozen=True)
class Change:
    """One difference.

    `subject` is "node", "input", "output", "constant", "tensor", "function", "opset", "metadata" or "net".
    `path` leads to the subgraph that it is in, as in `Step.path`.
    """

    kind: Literal["added", "removed", "changed"]
    subject: str
    name: str
    detail: str = ""
    path: Path = ()

    def __str__(self) -> str:
        place = "".join(f" in {body} of {node!r}" for node, body in reversed(self.path))
        return f"{self.kind} {self.subject} {self.name!r}{place}" + (f": {self.detail}" if self.detail else "")


def diff(a: Net, b: Net) -> list[Change]:
    """The changes that lead from `a` to `b`: none if they are equal. Things are paired by name.

    Canvas positions, the order of independent nodes, and a file's doc strings are no part of the model, and are not
    compared.
    """
    for net in (a, b):
        if not isinstance(net, Net):
            raise InvalidError(f"diff compares two nets, not a {type(net).__name__}; open a file with opscope.load")
    functions = [{".".join(filter(None, key)): f for key, f in parts_of(net).functions.items()} for net in (a, b)]
    return [
        *_paired("opset", a.opsets, b.opsets, str, _value_change),
        *_graph_changes(a, b, ()),
        *_paired("function", functions[0], functions[1], lambda _: "", _function_change),
    ]


def _graph_changes(a: Net, b: Net, path: Path) -> Iterator[Change]:
    if a.name != b.name:
        yield Change("changed", "net", a.name, f"its name is now {b.name!r}", path)
    yield from _paired("metadata", a.metadata, b.metadata, _text, _value_change, path)
    yield from _paired("input", a.inputs, b.inputs, str, _info_change, path)
    yield from _paired("output", a.outputs, b.outputs, str, _info_change, path)
    old, new = parts_of(a), parts_of(b)
    for side, before, after in (("inputs", [*old.inputs], [*new.inputs]), ("outputs", old.outputs, new.outputs)):
        if [name for name in before if name in after] != [name for name in after if name in before]:
            yield Change("changed", "net", a.name, f"the order of its {side}: {before} → {after}", path)

    nodes = [{node.name: node for node in net.nodes} for net in (a, b)]
    yield from _paired("node", nodes[0], nodes[1], lambda node: node.op, _node_change, path)
    yield from _paired("constant", a.constants, b.constants, _text, array_change, path)
    for name in sorted({*old.overridable} ^ {*new.overridable}):
        if name in old.constants and name in new.constants:
            yield Change(
                "changed", "constant", name, f"it can {'now' if name in new.overridable else 'no longer'} be fed", path
            )
    for name in sorted(
        (old.declared.keys() | new.declared.keys()) - {*old.outputs, *new.outputs, *old.inputs, *new.inputs}
    ):
        before_q, after_q = (parts.declared.get(name, TensorInfo()).quantization for parts in (old, new))
        if detail := _quantization_change(before_q, after_q):
            yield Change("changed", "tensor", name, detail, path)

    for name, node in nodes[0].items():
        for attribute, body in subgraphs(node).items():
            other = nodes[1][name].attrs.get(attribute) if name in nodes[1] else None
            if isinstance(body, Net) and isinstance(other, Net):
                yield from _graph_changes(body, other, (*path, (name, attribute)))


def _paired(
    subject: str,
    old: Mapping[str, T],
    new: Mapping[str, T],
    describe: Callable[[T], str],
    compare: Callable[[T, T], str],
    path: Path = (),
) -> Iterator[Change]:
    for name, item in old.items():
        if name not in new:
            yield Change("removed", subject, name, describe(item), path)
        elif detail := compare(item, new[name]):
            yield Change("changed", subject, name, detail, path)
    yield from (Change("added", subject, name, describe(item), path) for name, item in new.items() if name not in old)


def _joined(*details: str) -> str:
    return "; ".join(filter(None, details))


def _labelled(label: str, detail: str) -> str:
    return detail and f"{label} {detail}"


def _node_change(a: Node, b: Node) -> str:
    def op(node: Node) -> str:
        return ".".join(filter(None, (node.domain, node.op, node._overload)))

    return _joined(
        _labelled("op", _value_change(op(a), op(b))),
        _labelled("inputs", _value_change(_connected(a.inputs), _connected(b.inputs))),
        _labelled("outputs", _value_change(_connected(a.outputs), _connected(b.outputs))),
        _attributes_change(a.attrs, b.attrs) or _opaque_change(a, b),
    )


def _opaque_change(a: Node, b: Node) -> str:
    """The values of opaque attributes lie among a node's extras, which only its format can take apart."""
    opaque = [name for name, value in a.attrs.items() if isinstance(value, OpaqueAttribute)]
    return f"{' or '.join(opaque)} has another value or doc string" if opaque and a._extras != b._extras else ""


def _connected(slots: tuple[str, ...]) -> tuple[str, ...]:
    """An empty slot at the end is as good as none."""
    return _connected(slots[:-1]) if slots and not slots[-1] else slots


def _attributes_change(a: Mapping[str, Any], b: Mapping[str, Any]) -> str:
    return _joined(*(_labelled(name, _value_change(a.get(name), b.get(name))) for name in {**a, **b}))


def _function_change(a: Function, b: Function) -> str:
    assert isinstance(a.body, Net)
    assert isinstance(b.body, Net)
    return _joined(
        _labelled("attributes", _value_change(tuple(sorted(a.attributes)), tuple(sorted(b.attributes)))),
        _attributes_change(a.attributes, b.attributes),
        *map(str, _paired("opset", a.body.opsets, b.body.opsets, str, _value_change)),
        *map(str, _graph_changes(a.body, b.body, ())),
    )


def _info_change(a: TensorInfo, b: TensorInfo) -> str:
    return _joined(
        "" if (a.shape, str(a.dtype)) == (b.shape, str(b.dtype)) else f"{a} → {b}",
        _quantization_change(a.quantization, b.quantization),
        _labelled("binding id", _value_change(a.binding_id, b.binding_id)),
    )


def _quantization_change(a: Quantization | None, b: Quantization | None) -> str:
    fields = {"scale": "scale", "zero_point": "zero point", "axis": "quantised axis"}
    return _joined(
        *(
            _labelled(label, _value_change(getattr(a, name, None), getattr(b, name, None)))
            for name, label in fields.items()
        )
    )


def _value_change(a: Any, b: Any) -> str:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return array_change(a, b)
    if _same(a, b):
        return ""
    if _text(a) == _text(b) and isinstance(a, tuple) and isinstance(b, tuple):
        if len(a) != len(b):
            return f"has {len(a)} → {len(b)} values"
        at = next(at for at, pair in enumerate(zip(a, b, strict=True)) if not _same(*pair))
        return f"[{at}] {_value_change(a[at], b[at])}"
    return f"{_text(a)} → {_text(b)}"


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, Net) and isinstance(b, Net):
        return True  # Compared on their own, with a path.
    if isinstance(a, str) and isinstance(b, str):
        return a == b
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, np.ndarray):
        return not array_change(a, b)
    return struct.pack("d", a) == struct.pack("d", b) if isinstance(a, float) else bool(a == b)


def _text(value: Any) -> str:
    if value is None:
        return "unset"
    if isinstance(value, np.ndarray):
        return f"{value.dtype.name} {shape_text(value.shape)}"
    if isinstance(value, tuple):
        return "[" + ", ".join(map(_text, value[:8])) + (", ...]" if len(value) > 8 else "]")
    if isinstance(value, float):
        return float_text(value)
    if isinstance(value, str):
        return repr(value) if len(value) <= 200 else reprlib.repr(value)
    return "a subgraph" if isinstance(value, Net) else str(value)


def float_text(value: float) -> str:
    """The shortest text of a float32, which most attributes are; else of the float64."""
    with np.errstate(over="ignore"):
        narrow = np.float32(value)
    return str(narrow) if float(narrow) == value else repr(value)


def array_change(a: Array, b: Array) -> str:
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return f"{_text(a)} → {_text(b)}"
    if a is b:
        return ""
    moved, largest, first = 0, 0.0, None
    for start in range(0, a.size, _CHUNK):
        old, new = (np.ascontiguousarray(array.reshape(-1)[start : start + _CHUNK]) for array in (a, b))
        if a.dtype.kind == "O":
            differs = old != new
        elif old.tobytes() == new.tobytes():
            continue
        else:
            differs = (old.view(np.uint8) != new.view(np.uint8)).reshape(len(old), -1).any(axis=1)
            with np.errstate(all="ignore"):
                distances = np.abs(old[differs].astype(np.complex128) - new[differs].astype(np.complex128))
            largest = float(np.maximum(largest, distances.max()))
        moved += int(differs.sum())
        if first is None and moved:
            first = start + int(differs.argmax())
    if first is None:
        return ""
    index = shape_text([int(at) for at in np.unravel_index(first, a.shape)])
    example = f"{index} {a.reshape(-1)[first]!s} → {b.reshape(-1)[first]!s}"
    if moved == 1:
        return f"1 of {a.size:,} values moved: {example}"
    amount = "" if a.dtype.kind == "O" else f", by at most {largest:.3g}"
    return f"{moved:,} of {a.size:,} values moved{amount}; first {example}"
