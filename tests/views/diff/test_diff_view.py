import pytest

import opscope
from opscope.state.document import Selection
from tests.views.bytes.nets import awkward, before_and_after, branching, calling
from tests.views.graph.scenes import scene_in


def tags(graph):
    return {box["name"]: box["highlight"]["tag"] for box in scene_in(graph)["boxes"] if "highlight" in box}


def test_each_graph_marks_its_own_changes_in_words():
    view = opscope.DiffView(*before_and_after())
    shared = {"scale": "± weights", "leak": "~ changed", "same": "~ changed"}
    assert tags(view._before) == shared | {"gone": "− removed"}
    assert tags(view._after) == shared | {"new": "+ added"}
    assert repr(view).splitlines()[0].endswith(": 1 added, 1 removed, 2 changed, 1 weight moved")


def test_equal_files_of_two_formats_have_no_marks(tmp_path):
    for name in ("a.onnx", "b.opsn"):
        opscope.save(branching(), tmp_path / name)
    view = opscope.DiffView(tmp_path / "a.onnx", str(tmp_path / "b.opsn"))
    assert repr(view) == "DiffView from 'a.onnx' to 'b.opsn': the nets are equal"
    assert tags(view._before) == tags(view._after) == {}


def test_a_change_in_a_subgraph_is_marked_there_and_on_its_holder():
    view = opscope.DiffView(branching(), branching("Tanh", 4.0))
    found = {}
    for index in range(2):
        view._choose(index)
        found |= tags(view._after)
    assert found == {"inner": "~ changed", "scale": "± weights"}
    view._after.select("choose")
    assert tags(view._before) == {"choose": "2 inside"}


def test_a_changed_function_marks_its_callers():
    view = opscope.DiffView(calling(), calling("Tanh"))
    assert tags(view._after) == {"first": "~ changed", "second": "~ changed"}


def test_a_node_picked_on_a_graph_chooses_the_change_of_its_weight():
    before, after = before_and_after()
    view = opscope.DiffView(before, after)
    view._after.select("scale")
    assert [opscope.diff(before, after)[index].name for index in view._chosen] == ["w"]


def test_the_graph_that_lacks_a_node_shows_where_it_was():
    view = opscope.DiffView(*before_and_after())
    view._before.select("gone")
    assert view._after._document.selection == Selection("tensor", "scale")


def test_later_edits_do_not_reach_it():
    net = awkward()
    view = opscope.DiffView(awkward(), net)
    net.remove("neg")
    assert len(view._after.net.nodes) == 2


def test_what_is_no_net_is_refused():
    with pytest.raises(opscope.OpscopeError, match="not a int"):
        opscope.DiffView(awkward(), 3)
