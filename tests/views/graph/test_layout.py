import itertools
import random

import pytest

from opscope.views.graph.folding import depth_first, groups_in_order, scopes_of
from opscope.views.graph.layout import lay_out
from opscope.views.graph.layout_plan import LARGEST_BLOCK, plan


def chain(count):
    return [(vertex, vertex + 1) for vertex in range(count - 1)]


def tangle(count):
    rng = random.Random(0)
    return sorted({(rng.randrange(max(head - 30, 0), head), head) for head in range(1, count) for _ in range(2)})


GRAPHS = {
    "residual": (301, chain(301) + [(vertex, vertex + 3) for vertex in range(0, 298, 3)]),
    "masked": (500, chain(500) + [(0, vertex) for vertex in range(20, 500, 20)]),
    "dense": (60, list(itertools.combinations(range(60), 2))),
    "wide": (502, [link for vertex in range(1, 501) for link in ((0, vertex), (vertex, 501))]),
    "tangled": (500, tangle(500)),
    "unconnected": (5, []),
    "empty": (0, []),
}


def touches(rect, x, y):
    return rect.x - 3 <= x <= rect.x + rect.width + 3 and rect.y - 3 <= y <= rect.y + rect.height + 3


@pytest.mark.parametrize("name", GRAPHS)
def test_boxes_are_apart_and_every_link_is_attached_or_has_two_stubs(name):
    count, links = GRAPHS[name]
    layout = lay_out([(132, 38)] * count, links)
    assert all(len(part.vertices) <= LARGEST_BLOCK + 1 for part in plan(count, links))
    for a, b in itertools.combinations(layout.rects, 2):
        assert a.x + a.width <= b.x or b.x + b.width <= a.x or a.y + a.height <= b.y or b.y + b.height <= a.y
    for (tail, head), spline in layout.splines.items():
        assert touches(layout.rects[tail], *spline[:2])
        assert touches(layout.rects[head], *spline[-2:])
    for incoming in (False, True):
        stubbed = [link for stub in layout.stubs if stub.incoming == incoming for link in stub.links]
        assert sorted(stubbed + [link for link in layout.splines if max(link) < count]) == sorted(links)


def test_a_number_stays_with_the_scope_before_it():
    names = ["/enc/layer.0/a", "/enc/layer.0/b", "/enc/layer.1/a", "/enc/layer.1/b", "Conv.1", "Conv.2"]
    assert scopes_of(names) == [("/enc", "/enc/layer.0")] * 2 + [("/enc", "/enc/layer.1")] * 2 + [(), ()]


def test_folding_scattered_scopes_makes_no_cycle():
    rng = random.Random(1)
    sources = [rng.sample(range(node), min(node, 2)) for node in range(200)]
    groups = groups_in_order([rng.choice("abcd") for _ in sources], sources)
    group_of = {node: number for number, group in enumerate(groups) for node in group}
    assert sorted(itertools.chain(*groups)) == list(range(200))
    assert all(group_of[source] <= group_of[node] for node in range(200) for source in sources[node])


@pytest.mark.parametrize("seed", range(5))
def test_boxes_come_in_the_same_order_whether_or_not_a_fold_is_looked_for(seed):
    rng = random.Random(seed)
    sources = [rng.choices(range(node), k=rng.randint(0, min(node, 3))) for node in range(40)]
    assert [[node] for node in depth_first(sources)] == groups_in_order(range(40), sources)
