import pytest

from opscope import OpscopeError
from tests.backends.cpu.any_layout import check, floats, ints, noise, run

BOXES, SCORES = noise(2, 90, 4, low=0, high=8), noise(2, 3, 90, low=0, high=1)


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("limit", [0, 5, 2**62])
def test_each_class_of_each_image_is_suppressed_by_itself(centred, limit):
    check("NonMaxSuppression", BOXES, SCORES, ints(limit), floats(0.3), floats(0.2), center_point_box=centred)


def test_ties_flat_boxes_and_values_right_at_a_threshold():
    check("NonMaxSuppression", (BOXES / 2).round(), (SCORES * 4).round(), ints(50), floats(0.5), floats(1))


def test_settings_may_be_left_out():
    check("NonMaxSuppression", BOXES, SCORES)
    check("NonMaxSuppression", BOXES, SCORES - 1, ints(4))


def test_no_boxes_give_no_rows():
    assert run("NonMaxSuppression", [BOXES[:, :0], SCORES[..., :0], ints(4)]).shape == (0, 3)


def test_a_threshold_that_is_no_iou_is_refused():
    with pytest.raises(OpscopeError, match="iou_threshold"):
        run("NonMaxSuppression", [BOXES, SCORES, ints(4), floats(1.5)])
