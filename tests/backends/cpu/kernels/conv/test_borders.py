"""Dense convolutions that leave out the taps in their padding. Whole numbers make every order of a sum exact."""

import pytest

from opscope_engine.backends.cpu.kernels.conv.borders import border_classes
from opscope_engine.ops.windows import window
from tests.backends.cpu.any_layout import check, noise, run

CASES = {
    "3×1": ((1, 24, 9, 8), (24, 24, 3, 1), {"pads": [1, 0, 1, 0]}),
    "1×3, a narrow last panel": ((2, 20, 12, 11), (37, 20, 1, 3), {"pads": [0, 1, 0, 1]}),
    "one narrow panel": ((2, 5, 40, 37), (3, 5, 3, 3), {"pads": [1] * 4}),
    "a first layer": ((1, 3, 90, 97), (10, 3, 7, 7), {"pads": [3] * 4, "strides": [2, 2]}),
    "long sums": ((1, 250, 15, 16), (19, 250, 3, 3), {"pads": [1] * 4, "strides": [2, 2]}),
    "dilated groups": ((2, 12, 14, 13), (18, 4, 3, 3), {"pads": [5] * 4, "dilations": [5, 5], "group": 3}),
    "one window": ((1, 400, 3), (70, 400, 5), {"pads": [2, 0]}),
    "windows of padding": ((1, 6, 8, 8), (9, 6, 2, 2), {"pads": [4, 0, 0, 5]}),
    "a volume": ((1, 8, 10, 12, 14), (5, 8, 3, 3, 3), {"pads": [1] * 6}),
}


@pytest.mark.parametrize("case", CASES)
def test_windows_at_the_edges_give_the_sums_of_a_padded_input(case):
    x_shape, w_shape, attrs = CASES[case]
    assert border_classes(window(attrs, x_shape[2:], w_shape[2:]), x_shape, w_shape[1])
    check("Conv", *(noise(*shape).round() for shape in (x_shape, w_shape, w_shape[:1])), tolerance=0, **attrs)


def test_an_image_has_the_same_bits_in_any_batch():
    x, w = noise(5, 16, 9, 10), noise(21, 16, 3, 3)
    assert run("Conv", [x, w], pads=[1] * 4)[3].tobytes() == run("Conv", [x[3:4], w], pads=[1] * 4).tobytes()
