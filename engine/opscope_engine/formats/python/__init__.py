"""A net as Python source."""

from opscope_engine.errors import InvalidError, OpscopeError
from opscope_engine.formats import serialize
from opscope_engine.formats.python.literals import Literals, Unwritable, encoded, text
from opscope_engine.formats.python.rebuild import rebuilding
from opscope_engine.graph import Net
from opscope_engine.graph.editing import history_of
from opscope_engine.graph.history import Origin

__all__ = ["listing", "to_python"]

_IMPORTS = {"b64decode(": "from base64 import b64decode\n", "np.": "import numpy as np", "opscope": "import opscope"}


def to_python(net: Net) -> str:
    """Source that makes this net again, as the variable `net`.

    For a net that came from a file which is still unchanged, it loads that file and replays the edits. Otherwise it
    builds the net node by node, with its weights. Canvas positions are left out.
    """
    if not isinstance(net, Net):
        raise InvalidError(f"to_python takes a Net, not a {type(net).__name__}; open a file with opscope.load")
    return _source(net, Literals(elide=False))


def listing(net: Net) -> str:
    """The same for reading: `...` stands for long runs of encoded bytes."""
    return _source(net, Literals(elide=True))


def _source(net: Net, literals: Literals) -> str:
    origin = history_of(net).origin
    writers = [rebuilding]
    if origin and origin.is_unchanged():
        writers.insert(0, lambda net, literals: _replaying(net, origin, literals))
    for write in writers:
        try:
            lines = write(net, literals)
            break
        except (Unwritable, OpscopeError) as reason:
            why = " ".join(str(reason).split())
    else:
        data = "..." if literals.elide else encoded(serialize(net, "opsn"))
        lines = [f"# The builder cannot say {why}, so here are the net's bytes.", f"net = opscope.load({data})"]
    body = "\n".join(lines)
    return "\n".join(line for mark, line in _IMPORTS.items() if mark in body) + f"\n\n{body}\n"


def _replaying(net: Net, origin: Origin, literals: Literals) -> list[str]:
    signature = f", signature={text(net.signature)}" if net.signature is not None and len(net.signatures) > 1 else ""
    lines = [f"net = opscope.load({text(str(origin.path))}{signature})"]
    for edit in history_of(net).edits:
        call = literals.call(f"net.{edit.method}", edit.arguments, edit.keywords)
        lines.append(f"net = {call}" if edit.method == "cut" else call)
    lines += [f"del net.metadata[{text(key)}]" for key in origin.metadata if key not in net.metadata]
    for key, value in net.metadata.items():
        if origin.metadata.get(key) != value:
            lines.append(f"net.metadata[{literals.of(key)}] = {literals.of(value)}")
    return lines
