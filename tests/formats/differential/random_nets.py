"""Seeded nets of one to three ONNX ops, with the shapes, dtypes and settings at which runtimes part ways."""

import contextlib
import math

import numpy as np

import opscope

FLOAT, WHOLE = ("float32",), ("int32", "int64")
NUMBERS = (*FLOAT, *WHOLE)
ANY = (*NUMBERS, "bool")
STEPS = []


def step(ops, dtypes=ANY, ranks=range(1, 7), rounds=False, jumps=False, weight=1):
    """An op that `jumps` would make much of a last bit, so it never follows one that `rounds`."""

    def register(operands):
        STEPS.extend([(ops.split(), dtypes, ranks, rounds, jumps, operands)] * weight)
        return operands

    return register


class Chain:
    """A growing chain, whose last tensor is `x`. A step gives an op's further inputs and its attributes."""

    def __init__(self, seed):
        self.rng, self.net, self.feeds = np.random.default_rng(seed), opscope.Net(), {}
        rank = self.pick(1, 2, 2, 3, 3, 4, 4, 4, 4, 4, 5, 6)
        shape = [self.number(1, 3 if rank > 4 else 6) for _ in range(rank)]
        if rank == 4:
            shape[2:] = [self.pick(self.number(1, 9), self.number(3, 30)) for _ in range(2)]
        self.x = self.fed(self.values(shape, self.pick(*FLOAT * 6, *WHOLE)))
        self.is_exact = True

    @property
    def shape(self):
        return self.net.tensors[self.x].shape

    @property
    def dtype(self):
        return self.net.tensors[self.x].dtype.name

    @property
    def rank(self):
        return len(self.shape)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def numbers(self, low, high, count):
        return [self.number(low, high) for _ in range(count)]

    def axis(self):
        return self.number(-self.rank, self.rank - 1)

    def axes(self):
        chosen = self.rng.permutation(self.rank)[: self.number(1, self.rank)]
        return [int(axis) - self.pick(0, self.rank) for axis in chosen]

    def values(self, shape, dtype=None, low=-12):
        """Quarters, whose sums and products are exact. None is 0, so any may divide."""
        dtype, whole = dtype or self.dtype, self.rng.integers(low, 12, shape)
        whole = whole + (whole >= 0)
        return np.asarray(whole / 4 if dtype == "float32" else whole > 0 if dtype == "bool" else whole).astype(dtype)

    def fed(self, array):
        """Not every format has inputs of bool and int64."""
        stored = array.astype(np.int32) if array.dtype in (np.bool_, np.int64) else array
        self.feeds[name := f"x{len(self.feeds)}"] = stored
        self.net.input(name, stored.shape, stored.dtype)
        return name if stored is array else self.net.add("Cast", name, to=array.dtype.name)

    def operand(self, shape, **options):
        array = self.values(shape, **options)
        return self.fed(array) if array.ndim and self.pick(0, 1) else array

    def broadcast(self, shape):
        return [self.pick(size, size, 1) for size in shape][self.pick(0, 0, self.number(0, len(shape))) :]

    def grow(self):
        ops, dtypes, ranks, rounds, jumps, operands = self.pick(*STEPS)
        if self.dtype not in dtypes or self.rank not in ranks or (jumps and not self.is_exact):
            return False
        self.op = self.pick(*ops)
        inputs, attrs = operands(self)
        # Settings that do not fit the tensor are drawn again.
        with contextlib.suppress(opscope.OpscopeError):
            results = self.net.add(self.op, *inputs if attrs.pop("placed", False) else (self.x, *inputs), **attrs)
            y = results if isinstance(results, str) else self.pick(*results)
            if 0 < math.prod(self.net.tensors[y].shape) < 20_000:
                self.x, self.is_exact = y, self.is_exact and not rounds
                return True
        return False


def _alone(c):
    return [], {}


step("Relu HardSwish Sigmoid Tanh Softplus Softsign Erf Mish Selu", FLOAT, rounds=True)(_alone)
step("Floor Ceil Round Sign", FLOAT, jumps=True)(_alone)
step("Abs Neg Identity Shape", NUMBERS)(_alone)
step("Not", ("bool",), weight=3)(_alone)
step("GlobalAveragePool GlobalMaxPool", FLOAT, (3, 4, 5), rounds=True)(_alone)
step("LeakyRelu Elu HardSigmoid ThresholdedRelu", FLOAT, rounds=True, jumps=True)(
    lambda c: ([], {"alpha": c.pick(0.25, 1.0, 1.5)})
)
step("Gelu", FLOAT, rounds=True)(lambda c: ([], {"approximate": c.pick("none", "tanh")}))
step("Softmax LogSoftmax", FLOAT, rounds=True, jumps=True)(lambda c: ([], {"axis": c.axis()}))
step("Cast", jumps=True)(lambda c: ([], {"to": c.pick(*ANY)}))
step("Clip", FLOAT)(lambda c: ([c.pick(None, c.values(())), c.pick(None, c.values(()))], {}))
step("PRelu", FLOAT)(lambda c: ([c.values(c.broadcast(c.shape))], {}))
step("Pow", NUMBERS, rounds=True, jumps=True)(lambda c: ([np.array(c.pick(2, 3), c.dtype)], {}))
step("Flatten")(lambda c: ([], {"axis": c.axis()}))
step("Transpose")(lambda c: ([], {"perm": c.rng.permutation(c.rank).tolist()}))
step("Unsqueeze", ranks=range(5))(lambda c: ([c.numbers(-c.rank - 1, c.rank, c.pick(1, 2))], {}))
step("Squeeze")(lambda c: ([[c.axis()]], {}))
step("Reshape")(lambda c: ([c.pick([-1], [0, -1], [-1, c.shape[-1]], [1, -1, 1], [*c.shape[::-1]])], {}))
step("Tile")(lambda c: ([c.numbers(1, 2, c.rank)], {}))
step("Expand", ranks=range(6))(lambda c: ([[*c.pick([], [2]), *(c.pick(1, n if n > 1 else 3) for n in c.shape)]], {}))
step("Split")(lambda c: ([], {"axis": c.axis(), "num_outputs": (count := c.pick(2, 3)), "outputs": count}))
step("ArgMax ArgMin", NUMBERS, jumps=True)(lambda c: ([], {"axis": c.axis(), "keepdims": c.pick(0, 1)}))
step("ReduceSum ReduceMax ReduceMin", NUMBERS, weight=2)(lambda c: ([c.axes()], {"keepdims": c.pick(0, 1)}))
step("ReduceMean", NUMBERS, rounds=True)(lambda c: ([c.axes()], {"keepdims": c.pick(0, 1)}))
step("ReduceProd", NUMBERS, rounds=True, jumps=True)(lambda c: ([[0]], {"keepdims": c.pick(0, 1)}))
step("SpaceToDepth", FLOAT, (4,))(lambda c: ([], {"blocksize": 2}))
step("DepthToSpace", FLOAT, (4,), weight=2)(lambda c: ([], {"blocksize": 2, "mode": c.pick("DCR", "CRD")}))
step("LRN", FLOAT, (4,), rounds=True)(lambda c: ([], {"size": c.pick(1, 3, 5), "alpha": 0.5, "bias": c.pick(1.0, 2.0)}))


@step("Add Sub Mul Max Min", NUMBERS, range(7), weight=3)
@step("Div", NUMBERS, rounds=True)
@step("Equal Less LessOrEqual Greater GreaterOrEqual", NUMBERS, jumps=True)
@step("And Or Xor", ("bool",), weight=3)
def _binary(c):
    shape = c.broadcast([size if size > 1 else c.pick(1, 3) for size in c.shape])
    return [c.x, c.operand(shape)][:: 1 if c.op == "Div" else c.pick(1, -1)], {"placed": True}


@step("Where", NUMBERS, weight=2)
def _where(c):
    condition, other = (c.pick(c.shape, c.broadcast(c.shape)) for _ in range(2))
    return [c.operand(condition, dtype="bool"), c.x, c.operand(other)], {"placed": True}


@step("Concat")
def _concat(c):
    shape, axis = list(c.shape), c.axis()
    shape[axis] = c.number(1, 3)
    return [c.operand(shape)], {"axis": axis}


@step("Slice", weight=3)
def _slice(c):
    axes = c.axes()[:2]
    steps = [c.pick(1, 1, 1, 1, 2, 3, -1, -2) for _ in axes]
    starts = [c.number(-2 * c.shape[axis] - 1, c.shape[axis]) for axis in axes]
    ends = [
        c.pick(c.number(-c.shape[axis], c.shape[axis] + 2), int(math.copysign(2**62, by)))
        for axis, by in zip(axes, steps, strict=True)
    ]
    return [starts, ends, axes, steps], {}


@step("Gather", ranks=range(1, 6), weight=2)
def _gather(c):
    size = c.shape[axis := c.axis()]
    indices = np.asarray(c.rng.integers(c.pick(0, -size), size, c.pick((), (3,), (1,), (2, 2))), c.pick(*WHOLE))
    return [c.fed(indices) if indices.ndim and c.pick(0, 1) else indices], {"axis": axis}


@step("Pad", NUMBERS, weight=2)
def _pad(c):
    mode, first = c.pick("constant", "constant", "reflect", "edge"), c.pick(0, max(c.rank - 2, 0))
    pads = [c.number(0, min(size - 1, 2)) * (axis >= first) for _ in range(2) for axis, size in enumerate(c.shape)]
    return [pads, c.pick(None, c.values(()))], {"mode": mode}


@step("MatMul", FLOAT, weight=2)
def _product(c):
    batch = c.broadcast([size if size > 1 else c.pick(1, 2) for size in c.shape[:-2]])
    return [c.operand(c.pick(*[[*batch, c.shape[-1], c.number(1, 5)]] * 4, c.shape[-1:]))], {}


@step("Gemm", FLOAT, (2,), weight=3)
def _gemm(c):
    attrs = {"transA": c.pick(0, 0, 1), "transB": c.pick(0, 1), "alpha": c.pick(1.0, 0.5), "beta": c.pick(1.0, 2.0)}
    (rows, depth), columns = c.shape[:: 1 - 2 * attrs["transA"]], c.number(1, 5)
    weights = c.operand((depth, columns)[:: 1 - 2 * attrs["transB"]])
    return [weights, c.pick(None, c.values([columns]), c.values(c.broadcast([rows, columns])))], attrs


def _window(c):
    kernel = [c.number(1, min(size, 4)) for size in c.shape[2:]]
    explicit = {"pads": [c.number(0, size - 1) for size in kernel * 2]}
    even = {"pads": explicit["pads"][: len(kernel)] * 2}
    padding = c.pick(explicit, explicit, even, {}, {"auto_pad": c.pick("SAME_UPPER", "SAME_LOWER")})
    return kernel, {"strides": c.numbers(1, 3, len(kernel)), **padding}


@step("Conv Conv ConvTranspose", FLOAT, (3, 4), weight=4)
def _convolution(c):
    (kernel, attrs), channels = _window(c), c.shape[1]
    group = c.pick(1, 1, channels, math.gcd(channels, 2))
    filters = group * c.pick(1, 1, 2, 3)
    if "auto_pad" not in attrs:
        attrs["dilations"] = [c.pick(1, 1, 2) for _ in kernel]
    shape = (filters, channels // group) if c.op == "Conv" else (channels, filters // group)
    if c.op == "ConvTranspose" and "auto_pad" not in attrs:
        attrs["output_padding"] = [c.pick(0, stride - 1) for stride in attrs["strides"]]
    return [c.values([*shape, *kernel]), c.pick(None, c.values([filters]))], {"group": group, **attrs}


@step("MaxPool AveragePool AveragePool", FLOAT, (3, 4), rounds=True, weight=4)
def _pool(c):
    kernel, attrs = _window(c)
    counting = {"count_include_pad": c.pick(0, 1)} if c.op == "AveragePool" else {}
    return [], {"kernel_shape": kernel, "ceil_mode": 0 if "auto_pad" in attrs else c.pick(0, 1), **attrs, **counting}


@step("Resize", FLOAT, (4,), rounds=True, weight=4)
def _resize(c):
    mapping = c.pick("asymmetric", "asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners")
    rounding = c.pick("floor", "floor", "round_prefer_floor", "round_prefer_ceil")
    scales = np.float32([1, 1, *(c.pick(0.25, 0.5, 1, 1.5, 2, 3) for _ in range(2))])
    target = c.pick([scales], [None, [*c.shape[:2], *c.numbers(1, 30, 2)]])
    mode = c.pick("nearest", "nearest", "linear")
    return [None, *target], {"mode": mode, "coordinate_transformation_mode": mapping, "nearest_mode": rounding}


@step("BatchNormalization InstanceNormalization LayerNormalization", FLOAT, range(2, 6), True, True, weight=2)
def _normalisation(c):
    axis = c.axis()
    shape, attrs = (c.shape[axis:], {"axis": axis}) if c.op == "LayerNormalization" else (c.shape[1:2], {})
    inputs = [c.values(shape, low=0) for _ in range(4 if c.op == "BatchNormalization" else 2)]
    return inputs, {"epsilon": 0.01, **attrs}


def random_case(seed):
    """A net and its feeds. One net in four leaves the first size of each input open."""
    c = Chain(seed)
    for _ in range(c.pick(1, 1, 2, 3)):
        any(c.grow() for _ in range(50))
    c.net.output(c.net.add("Cast", c.x, to="float32") if c.dtype in ("bool", "int64") else c.x, "y")
    net = c.net.cut(outputs=["y"])
    if c.pick(0, 0, 0, 1):
        for name, info in net.inputs.items():
            net.set_tensor(name, shape=(c.pick(None, f"rows_of_{name}"), *info.shape[1:]))
    return net, {name: c.feeds[name] for name in net.inputs}
