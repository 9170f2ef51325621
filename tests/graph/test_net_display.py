from xml.etree import ElementTree

import numpy as np
from IPython.core.formatters import DisplayFormatter
from onnx import TensorProto, helper

import opscope


def shown(net):
    html = DisplayFormatter().format(net)[0]["text/html"]
    return ElementTree.fromstring(html.replace("<br>", "<br/>").replace("&nbsp;", " "))


def rows(page):
    return [[cell.text or "" for cell in row] for row in page.iter("tr")]


def test_a_net_shows_its_ends_nodes_and_faults_with_names_as_text():
    net, name = opscope.Net("<i>net</i>"), "<img src=x>&"
    x = net.add("MatMul", net.input(name, (1, 4)), np.ones((4, 3), np.float32), name="dense")
    net.output(net.add("<u>", x, name="odd", check=False), "y")
    page = shown(net)
    assert rows(page)[:2] == [["Inputs", name, "float32 [1, 4]"], ["Nodes", "dense", "MatMul → float32 [1, 3]"]]
    assert rows(page)[-1][:2] == ["Cannot work", "odd"]
    assert "<i>net</i>: 2 nodes, 12 weights in 48 bytes" in "".join(page.itertext())
    assert not {"i", "img", "u"} & {element.tag for element in page.iter()}


def test_a_large_net_shows_a_short_table():
    nodes = [helper.make_node("Relu", [f"t{index}"], [f"t{index + 1}"]) for index in range(5000)]
    first, last = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in ("t0", "t5000"))
    model = helper.make_model(
        helper.make_graph(nodes, "long", [first], [last]), opset_imports=[helper.make_opsetid("", 18)]
    )
    page = shown(opscope.load(model.SerializeToString()))
    assert len(rows(page)) == 15
    assert rows(page)[-2] == ["", "…", "and 4,988 more"]
    assert "Relu ×5,000" in "".join(page.itertext())
