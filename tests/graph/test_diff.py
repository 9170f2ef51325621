import numpy as np
import pytest

import opscope
from tests.graph.random_edits import starting_net


def make():
    net = opscope.Net()
    x = net.add("Mul", net.input("x", (3,)), net.constant("w", [np.nan, 0.0, 1.0]), name="scale")
    net.output(net.add("LeakyRelu", x, alpha=0.1, name="leak"), "y")
    return net


def test_equal_nets_have_no_changes_even_with_nan():
    assert opscope.diff(make(), make()) == []


@pytest.mark.parametrize(
    ("edit", "right"),
    [
        (lambda net: net.set_attrs("leak", alpha=0.2), ["changed node 'leak': alpha 0.1 → 0.2"]),
        (lambda net: net.replace("leak", "Relu"), ["changed node 'leak': op 'LeakyRelu' → 'Relu'; alpha 0.1 → unset"]),
        (lambda net: net.add("Neg", "x", name="new"), ["added node 'new': Neg"]),
        (
            lambda net: net.set_constants({"w": [np.nan, -0.0, 1]}),
            ["changed constant 'w': 1 of 3 values moved: [1] 0.0 → -0.0"],
        ),
        (
            lambda net: net.set_constants({"w": [np.nan, 2, 1.5]}),
            ["changed constant 'w': 2 of 3 values moved, by at most 2; first [1] 0.0 → 2.0"],
        ),
        (
            lambda net: net.remove("scale"),
            [
                "removed node 'scale': Mul",
                "changed node 'leak': inputs ['scale'] → ['x']",
                "removed constant 'w': float32 [3]",
            ],
        ),
        (lambda net: net.set_tensor("x", binding_id=0), ["changed input 'x': binding id unset → 0"]),
        (
            lambda net: net.set_tensor("scale", quantization=opscope.Quantization(2.6e-7)),
            ["changed tensor 'scale': scale unset → [2.6e-07]; zero point unset → [0]"],
        ),
        (lambda net: net.metadata.update(note="hi"), ["added metadata 'note': 'hi'"]),
    ],
)
def test_change_is_named(edit, right):
    changed = make()
    edit(changed)
    assert list(map(str, opscope.diff(make(), changed))) == right


def test_change_in_a_subgraph_has_its_path():
    net = starting_net()
    [node] = [node for node in net.nodes if node.op == "If"]
    branch = node.attrs["then_branch"].copy()
    branch.replace(branch.nodes[0].name, "Exp")
    net.set_attrs(node.name, then_branch=branch)
    [change] = opscope.diff(starting_net(), net)
    assert (change.subject, change.path, change.detail) == ("node", ((node.name, "then_branch"),), "op 'Neg' → 'Exp'")
