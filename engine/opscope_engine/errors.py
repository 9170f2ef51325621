"""Every refusal is an `OpscopeError`: it says where, what, and what to do."""


class OpscopeError(Exception):
    """Something that opscope refuses to do. `node` is the name of the node at fault, if there is one."""

    node: str | None = None


def placed(error: OpscopeError, node: str, op: str) -> OpscopeError:
    """The same error, placed at a node. Rules and kernels state a cause; their caller knows the place."""
    located = type(error)(f"node {node!r} ({op}): {error}")
    located.node = error.node or node
    located.__cause__ = error.__cause__
    return located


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
