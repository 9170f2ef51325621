"""Odd one-op models, made by changing sound ones a little at a time."""

from dataclasses import dataclass, replace

import numpy as np
from onnx import defs

from tests.one_op import one_op_model

SIZES = (0, 1, 1, 2, 3, 5, 9, 17, 33)
INTEGERS = (0, 0, 1, 1, -1, -1, 2, -2, 3, 4, 7, -7, 100, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63))
FLOATS = (0.0, -0.0, 0.5, -1.0, 2.5, 1e-30, 1e6, 3e38, -3e38, np.inf, -np.inf, np.nan)
DTYPES = ("float16", "float32", "float64", "int8", "uint8", "int32", "int64", "uint64", "bool")


@dataclass(frozen=True)
class Case:
    op: str
    opset: int
    inputs: tuple
    attrs: dict
    outputs: int
    constants: tuple = ()

    def model(self):
        options = {"opset": self.opset, "outputs": self.outputs, "constants": self.constants}
        return one_op_model(self.op, self.inputs, **options, **self.attrs)

    def __str__(self):
        inputs = [x if x is None else f"{x.dtype}{x.tolist() if x.size <= 8 else ''}{x.shape}" for x in self.inputs]
        return f"{self.op}-{self.opset} {inputs} {self.attrs} outputs={self.outputs} constants={self.constants}"


def pick(random, choices):
    return choices[random.integers(len(choices))]


def with_inputs(case, change):
    return replace(case, inputs=tuple(x if x is None else change(at, x) for at, x in enumerate(case.inputs)))


def with_one_input(random, case, change):
    chosen = random.integers(max(len(case.inputs), 1))
    return with_inputs(case, lambda at, x: change(x) if at == chosen else x)


def resized(x, shape):
    return np.resize(x, shape) if np.prod(shape) <= 100_000 else x


def change_a_size_everywhere(random, case):
    """Inputs that agreed on a size still do, so most of these reach a kernel."""
    old = pick(random, [size for x in case.inputs if x is not None for size in x.shape] or [1])
    new = pick(random, SIZES)
    return with_inputs(case, lambda at, x: resized(x, [new if size == old else size for size in x.shape]))


def change_one_size(random, case):
    def change(x):
        axis = random.integers(max(x.ndim, 1))
        return resized(x, [*x.shape[:axis], pick(random, SIZES), *x.shape[axis + 1 :]])

    return with_one_input(random, case, change)


def change_a_rank(random, case):
    return with_one_input(random, case, lambda x: resized(x, pick(random, [(), x.shape[1:], (1, *x.shape)])))


def change_some_values(random, case):
    def change(x):
        odd = np.array(FLOATS if x.dtype.kind == "f" else INTEGERS).astype(x.dtype)
        changed = x.copy()
        np.put(changed, random.integers(x.size, size=min(x.size, 2)), random.choice(odd, 2))
        return changed

    return with_one_input(random, case, lambda x: change(x) if x.size else x)


def change_a_dtype(random, case):
    old, new = pick(random, [x.dtype for x in case.inputs if x is not None] or [None]), pick(random, DTYPES)
    return with_inputs(case, lambda at, x: x.astype(new) if x.dtype == old else x)


def leave_out_an_input(random, case):
    return with_one_input(random, case, lambda x: None)


def change_an_attribute(random, case):
    declared = defs.get_schema(case.op).attributes
    name = pick(random, sorted({*declared, *case.attrs}) or [None])
    value = case.attrs.get(name)
    kind = declared[name].type.name if name in declared else None
    if kind == "INT":
        value = pick(random, INTEGERS)
    elif kind == "FLOAT":
        value = pick(random, FLOATS)
    elif kind == "INTS":
        value = list(value or [1] * pick(random, (1, 2, 2, 4)))
        value[random.integers(len(value))] = pick(random, INTEGERS)
    return case if value is None else replace(case, attrs={**case.attrs, name: value})


def change_the_opset(random, case):
    return replace(case, opset=int(random.integers(7, defs.onnx_opset_version() + 1)))


def change_the_outputs(random, case):
    return replace(case, outputs=int(random.integers(1, 4)))


MUTATIONS = (
    *(change_a_size_everywhere, change_some_values, change_an_attribute) * 3,
    *(change_one_size, change_a_rank, change_a_dtype, leave_out_an_input, change_the_opset, change_the_outputs),
)


def mutated(random, cases, mutations=MUTATIONS):
    """One of an op's cases, with some attributes of another, changed up to three times."""
    case, other = pick(random, cases), pick(random, cases)
    borrowed = {name: value for name, value in other.attrs.items() if random.random() < 0.25}
    constants = tuple(at for at in range(len(case.inputs)) if random.random() < 0.3)
    case = replace(case, attrs=case.attrs | borrowed, constants=constants)
    with np.errstate(all="ignore"):
        for _ in range(random.integers(1, 4)):
            case = pick(random, mutations)(random, case)
    return case
