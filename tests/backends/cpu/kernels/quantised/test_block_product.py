"""Products on packed weights, on each of the kernel's paths."""

import numpy as np
import pytest

import opscope
from tests.backends.cpu.any_layout import check, noise, run
from tests.one_op import one_op_model, run_onnxruntime

DOMAIN = "com.microsoft"


def packed(fields, bits):
    fields = np.pad(fields, [(0, 0), (0, -fields.shape[1] % (8 // bits))])
    return (fields.reshape(len(fields), -1, 8 // bits) << np.arange(0, 8, bits)).sum(2).astype(np.uint8)


def layer(depth, columns, bits, block, has_zeros):
    """The inputs after `A`, the options, and the weights. All sums of small whole numbers are exact."""
    random, blocks = np.random.default_rng([depth, columns]), -(-depth // block)
    codes, zeros = (random.integers(0, 2**bits, (columns, count)) for count in (blocks * block, blocks))
    scales = np.float32(2) ** random.integers(-1, 2, zeros.shape).astype(np.float32)
    weights = (codes - (zeros.repeat(block, 1) if has_zeros else 2 ** (bits - 1))) * scales.repeat(block, 1)
    inputs = [packed(codes, bits).reshape(columns, blocks, -1), scales, *[packed(zeros, bits)] * has_zeros]
    return inputs, {"domain": DOMAIN, "K": depth, "N": columns, "bits": bits, "block_size": block}, weights[:, :depth]


@pytest.mark.parametrize(
    ("bits", "block", "has_zeros"), [(4, 32, False), (4, 16, True), (4, 256, False), (2, 32, True), (8, 32, False)]
)
def test_every_remainder_of_rows_columns_and_depth_is_exact(bits, block, has_zeros):
    for rows, depth, columns in [(1, 1, 1), (1, 576, 18), (2, 301, 7), (3, 130, 33), (4, 77, 64), (13, 1100, 131)]:
        inputs, options, weights = layer(depth, columns, bits, block, has_zeros)
        a = np.rint(noise(rows, depth))
        np.testing.assert_array_equal(run("MatMulNBits", [a, *inputs], **options), a @ weights.T)


@pytest.mark.parametrize("rows", [1, 5, 14])
def test_rounding_to_int8_is_onnx_runtimes(rows):
    inputs, options, _ = layer(200, 21, 4, 32, True)
    a = noise(rows, 200) / 100
    a[0, 32:64] = 0
    # 127 over this block's peak is too large for float32.
    a[0, 64:96] *= 1e-36
    check("MatMulNBits", a, *inputs, accuracy_level=4, constants=(1, 2, 3), **options)


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("rows", [3, 14])
def test_a_value_that_is_not_finite_spoils_its_own_row_only(rows, level):
    inputs, options, _ = layer(96, 9, 4, 32, True)
    a = noise(rows, 96)
    a[0, 40], a[2, 95] = np.nan, np.inf
    y = run("MatMulNBits", [a, *inputs], accuracy_level=level, **options)
    assert np.isnan(y[0]).all()
    assert not np.isfinite(y[2]).any()
    assert np.isfinite(np.delete(y, [0, 2], 0)).all()


@pytest.mark.parametrize("rows", [1, 9])
def test_threads_and_replays_keep_the_bits(rows):
    inputs, options, _ = layer(1024, 300, 4, 32, False)
    model, feeds = one_op_model(
        "MatMulNBits", [noise(rows, 1024), *inputs, None, None, noise(300)], constants=(1, 2, 5), **options
    )
    net = opscope.load(model)
    net.output(net.add("Neg", "y0"), "negated")
    alone, shared = opscope.Session(net, threads=1).run(feeds)["y0"], opscope.Session(net, threads=3)
    np.testing.assert_allclose(alone, run_onnxruntime(model, feeds)[0], atol=1e-5 * np.abs(alone).max())
    for _ in range(5):
        np.testing.assert_array_equal(shared.run(feeds)["y0"], alone)


@pytest.mark.parametrize(("position", "noun"), [(0, "48 bytes"), (1, "3 scales"), (2, "2 zero points")])
def test_weights_of_the_wrong_size_are_refused(position, noun):
    inputs, options, _ = layer(96, 9, 4, 32, True)
    inputs[position] = inputs[position][:-1]
    model, _ = one_op_model("MatMulNBits", [noise(1, 96), *inputs], **options)
    assert f"must hold 9 × {noun}" in str(opscope.load(model).problems["node"])
