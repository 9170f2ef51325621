"""Every refusal is an `OpscopeError`: it says where, what, and what to do."""

from typing import Self


class OpscopeError(Exception):
    """Something that opscope refuses to do. `node` is the name of the node at fault, if there is one."""

    node: str | None = None

    def at(self, node: str, op: str) -> Self:
        """The same error, placed at a node. Rules and kernels state a cause; their caller knows the place."""
        placed = type(self)(f"node {node!r} ({op}): {self}")
        placed.node = self.node or node
        placed.__cause__ = self.__cause__
        return placed


class FormatError(OpscopeError):
    """A file cannot be read, or a net cannot be written in the format asked for."""


class InvalidError(OpscopeError):
    """A node, net or argument breaks the rules: no runtime could accept it."""


class ShapeError(InvalidError):
    """Shapes or dtypes do not fit together."""


class UnsupportedError(OpscopeError):
    """It may well be valid, but opscope does not know the op, attribute or type."""


class FeedError(OpscopeError):
    """A tensor given to a run has the wrong name, shape or dtype."""


class RunStopped(OpscopeError):
    """The run was stopped on request, before its end."""
