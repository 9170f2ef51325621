"""GroupQueryAttention's kernel, where heads and caches are not whole vectors."""

import numpy as np
import pytest

import opscope
from tests.backends.cpu.any_layout import check, noise, run
from tests.one_op import one_op_model, run_opscope

OPTIONS = {"domain": "com.microsoft", "num_heads": 6, "kv_num_heads": 2, "outputs": 3}


def inputs_of(new, held, size, *others, batch=1):
    fresh = [noise(batch, new, heads * size, seed=at) / 2 for at, heads in enumerate((6, 2, 2))]
    past = [noise(batch, 2, held, size, seed=at) / 2 for at in range(2)]
    return [*fresh, *past, np.full(batch, held + new - 1, np.int32), np.int32(held + new), *others]


def angles(rows, half):
    return np.cos(noise(rows, half)), np.sin(noise(rows, half))


@pytest.mark.parametrize(("new", "held", "size"), [(1, 0, 16), (1, 32, 64), (19, 0, 80), (3, 70, 144)])
def test_a_prompt_a_token_and_a_later_prompt_match_onnx_runtime(new, held, size):
    check("GroupQueryAttention", *inputs_of(new, held, size, *angles(80, 8)), do_rotary=1, **OPTIONS)


@pytest.mark.parametrize("window", [-1, 0, 3])
def test_odd_heads_match_reference(window):
    bias = noise(2, 1, 4, 9)
    bias[1, 0, 2] = -np.inf
    inputs = inputs_of(4, 7, 21, *angles(11, 5), None, bias, batch=2)
    model, feeds = one_op_model("GroupQueryAttention", inputs, do_rotary=1, local_window_size=window, **OPTIONS)
    for got, right in zip(run_opscope(model, feeds), run_opscope(model, feeds, "reference"), strict=True):
        np.testing.assert_allclose(got, right, atol=1e-5, equal_nan=False)


def test_float16_is_float32_rounded():
    inputs = inputs_of(2, 5, 16, *angles(8, 8))
    halves = [x.astype(np.float16) if x.dtype.kind == "f" else x for x in inputs]
    widened = [half.astype(x.dtype) for half, x in zip(halves, inputs, strict=True)]
    options = {"do_rotary": 1, "constants": (7, 8), **OPTIONS}
    for got, right in zip(*(run("GroupQueryAttention", x, **options) for x in (halves, widened)), strict=True):
        np.testing.assert_array_equal(got, right.astype(np.float16), strict=True)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize(("rows", "positions", "stray"), [(5, None, 5), (9, np.int64([[-1]]), -1)])
def test_a_position_without_angles_is_refused(backend, rows, positions, stray):
    model, feeds = one_op_model(
        "GroupQueryAttention", inputs_of(1, 5, 16, *angles(rows, 8), positions), do_rotary=1, **OPTIONS
    )
    with pytest.raises(opscope.OpscopeError, match=f"'node'.*position {stray} is out of range"):
        run_opscope(model, feeds, backend)


def test_lengths_are_checked_in_every_run():
    model, feeds = one_op_model("GroupQueryAttention", inputs_of(1, 5, 16), constants=(6,), **OPTIONS)
    session = opscope.Session(opscope.load(model))
    for _ in range(5):
        session.run(feeds)
    with pytest.raises(opscope.OpscopeError, match=r"'node'.*seqlens_k \[6\]"):
        session.run(feeds | {"x5": np.int32([6])})


@pytest.mark.parametrize(
    ("position", "wrong"),
    [(1, noise(1, 2, 32)), (2, noise(1, 1, 30)), (4, noise(1, 2, 4, 16)), (5, np.int32([5, 5])), (8, noise(8, 8)),
     (9, np.int64([[1, 2]])), (10, noise(1, 1, 1, 7)), (10, noise(1, 2, 1, 6)), (11, noise(5))],
)  # fmt: skip
def test_an_input_of_the_wrong_shape_marks_the_node(position, wrong):
    inputs = inputs_of(1, 5, 16, *angles(9, 8), None, None, None)
    inputs[position] = wrong
    model, _ = one_op_model("GroupQueryAttention", inputs, do_rotary=1, constants=(6,), **OPTIONS)
    assert f"'x{position}'" in str(opscope.load(model).problems["node"])
