"""How the float and the quantised LSTM arrange their weights, states and steps."""

from collections.abc import Sequence

from opscope_engine.errors import InvalidError, UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import reshaped, shape_of
from opscope_engine.ops.tflite.operands import zero_of


def check_gates(g: Expansion, inward: Sequence[Term | None], recurrent: Sequence[Term | None]) -> None:
    if (inward[0] is None) != (recurrent[0] is None):
        raise InvalidError("the input gate needs both its weights, or neither")
    if g.attrs.get("diagonal_recurrent_tensors"):
        raise UnsupportedError("opscope does not run diagonal_recurrent_tensors")


def stacked(g: Expansion, gates: Sequence[Term | None]) -> Term | None:
    """Zeros stand for the gates that have no such weights."""
    given = next((gate for gate in gates if gate is not None), None)
    if given is None:
        return None
    whole = [gate or g.add("Expand", zero_of(given), g.add("Shape", given)) for gate in gates]
    return g.add("Concat", *(g.add("Unsqueeze", gate, [0]) for gate in whole), axis=0)


def batched(g: Expansion, state: Term, batch: Term) -> Term:
    """A file's state is made for one batch size, mostly 1. That one row then starts every item."""
    rows = state if len(shape_of(state)) == 2 else reshaped(g, state, batch, -1)
    return g.add("Expand", rows, g.add("Concat", batch, [1], axis=0))


def to_steps(g: Expansion, x: Term) -> Term:
    """The op's input as `[time, batch, width]`."""
    if g.op != "LSTM":
        shape_of(x, 3)
        return x if g.attrs["time_major"] else g.add("Transpose", x, perm=(1, 0, 2))
    if g.attrs["kernel_type"] != "FULL":
        raise UnsupportedError(f"opscope runs only the kernel_type FULL, not {g.attrs['kernel_type']!r}")
    shape_of(x, 2)
    return g.add("Unsqueeze", x, [0])


def from_steps(g: Expansion, y: Term) -> Term:
    return g.add("Squeeze", y, [0]) if g.op == "LSTM" else to_steps(g, y)


def svdf_memory(g: Expansion, state: Term, newest: Term, filters: int, memory: int) -> Term:
    """`[batch, filters, memory]`: the state without its oldest column, and with `newest [batch, filters]`."""
    batch = g.add("Shape", newest, start=0, end=1)
    kept = g.add("Slice", reshaped(g, batched(g, state, batch), batch, filters, memory), [1], [memory], [2])
    return g.add("Concat", kept, g.add("Unsqueeze", newest, [2]), axis=2)


def svdf_sums(g: Expansion, history: Term, time_weights: Term, filters: int, bias: Term | None) -> Term:
    """Each unit adds up `rank` filters."""
    if (rank := g.attrs["rank"]) < 1 or filters % rank:
        raise InvalidError(f"its rank must divide its {filters} filters, but is {rank}")
    products = g.add("ReduceSum", g.add("Mul", history, time_weights), [2], keepdims=0)
    sums = g.add("ReduceSum", g.add("Reshape", products, [0, filters // rank, rank]), [2], keepdims=0)
    return sums if bias is None else g.add("Add", sums, reshaped(g, bias, filters // rank))
