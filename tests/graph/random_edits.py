"""Seeded edits of every kind, sensible or not."""

import numpy as np

import opscope
from opscope_engine.graph.initialisers import initialised

NAMES = [
    'say "hi"',
    "it's",
    "two\nlines",
    "<script>alert(1)</script>",
    "слой",
    "層",
    "back\\slash",
    "net",
    "np",
    "class",
]
OPS = [
    ("Relu", 1, {}),
    ("LeakyRelu", 1, {"alpha": 0.1}),
    ("Add", 2, {}),
    ("MatMul", 2, {}),
    ("Concat", 2, {"axis": 0}),
    ("Transpose", 1, {"perm": [1, 0]}),
    ("Cast", 1, {"to": np.float16}),
    ("Split", 1, {"num_outputs": 2}),
    ("Unheard", 1, {"odd-name": ["a", "b"], "table": np.eye(2)}),
]


def starting_net():
    net = opscope.Net()
    x, flag = net.input("x", (2, 2)), net.input("flag", (), "bool")
    y = net.add("Mul", net.add("Relu", x), np.float32([[1, 2], [3, 4]]))
    branches = {}
    for name, op in (("then_branch", "Neg"), ("else_branch", "Abs")):
        branches[name] = branch = opscope.Net(name, outer=net)
        branch.output(branch.add(op, y))
    net.output(net.add("Reshape", net.add("If", flag, **branches), [4, 1]), "y")
    return net


def random_edit(net, random):
    """Make one edit, which may raise `OpscopeError`. A cut returns the new net."""

    def pick(options):
        return random.choice([*options] or ["nothing"])

    def tensor():
        return pick(net.tensors)

    def node():
        return pick(node.name for node in net.nodes)

    def name():
        return pick(NAMES) + pick(["", "", "1", "2"])

    def weights():
        odd = np.float32([[np.nan, -0.0], [np.inf, 2.6e-7]])
        return pick([odd, initialised("he", (2, 2), seed=random.randrange(9)), np.arange(80, dtype=np.float32), 0.5])

    def operand():
        return tensor() if random.random() < 0.7 else pick([weights(), None])

    def maybe(value):
        return pick([value, None])

    op, arity, attrs = pick(OPS)
    check = random.random() < 0.3
    quantization = opscope.Quantization(2.6e-7, 3)
    edits = [
        lambda: net.add(op, *(operand() for _ in range(arity)), name=maybe(name()), check=check, **attrs),
        lambda: net.add(op, *(tensor() for _ in range(arity)), check=check, **attrs),
        lambda: net.insert(tensor(), op, *(operand() for _ in range(arity - 1)), check=check, **attrs),
        lambda: net.insert(tensor(), "Tanh", readers=pick([[], [node()]]), name=name()),
        lambda: net.replace(node(), op, check=check, **attrs),
        lambda: net.set_attrs(node(), check=check, alpha=maybe(random.random())),
        lambda: net.connect(node(), random.randrange(2), operand(), check=check),
        lambda: net.remove(node()),
        lambda: net.remove_tensor(tensor()),
        lambda: net.remove_output(pick(net.outputs)),
        lambda: net.rename(node(), name()),
        lambda: net.rename_tensor(tensor(), name()),
        lambda: net.input(name(), (pick([2, name(), None]), 2), binding_id=maybe(random.randrange(2))),
        lambda: net.constant(name(), weights()),
        lambda: net.output(maybe(tensor()), maybe(name()), quantization=maybe(quantization), binding_id=maybe(0)),
        lambda: net.output(tensor(), pick(net.outputs)),
        lambda: net.set_constants({pick(net.constants): weights()}),
        lambda: net.set_tensor(pick(net.inputs), shape=(pick([2, 4, "batch"]), 2)),
        lambda: net.set_tensor(tensor(), quantization=maybe(quantization)),
        lambda: [mend.apply() for mend in net.mends()[:1]],
    ]
    if random.random() < 0.02:
        return net.cut(inputs=maybe([tensor()]), outputs=maybe([tensor(), *net.outputs]))
    pick(edits)()
    return net
