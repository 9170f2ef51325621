import numpy as np
import pytest

from opscope import OpscopeError
from tests.backends.cpu.any_layout import check, noise, run


@pytest.mark.parametrize("shape", [(2, 5, 7, 9), (3, 5), (1, 5, 11)])
@pytest.mark.parametrize("constants", [(), (1, 2, 3, 4)])
def test_batch_normalization(shape, constants):
    weights = noise(5), noise(5, seed=1), noise(5, seed=2), noise(5, low=0.1)
    check("BatchNormalization", noise(*shape), *weights, constants=constants, epsilon=0.01)


def test_old_batch_normalization_may_have_weights_for_each_place():
    weights = noise(5, 3), noise(5, 3, seed=1), noise(5, 3, seed=2), noise(5, 3, low=0.1)
    check("BatchNormalization", noise(2, 5, 3), *weights, opset=7, spatial=0)


@pytest.mark.parametrize("shape", [(2, 6, 7, 9), (2, 6, 41)])
def test_instance_and_group_normalization(shape):
    check("InstanceNormalization", noise(*shape), noise(6), noise(6, seed=1))
    check("GroupNormalization", noise(*shape), noise(6), noise(6, seed=1), num_groups=2)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_layer_normalization_gives_its_statistics(axis):
    x = noise(2, 5, 37)
    check("LayerNormalization", x, noise(*x.shape[axis:]), noise(*x.shape[axis:], seed=1), axis=axis, outputs=3)


def test_layer_normalization_broadcasts_its_weights():
    check("LayerNormalization", noise(2, 5, 37), noise(37), axis=1)
    check("LayerNormalization", noise(2, 5, 37), noise(2, 1, 37), noise(5, 37))


def test_a_large_mean_does_not_cancel_the_variance():
    x = noise(2, 3, 500) + 10_000
    wide = x.astype(np.float64)
    right = (wide - wide.mean(2, keepdims=True)) / wide.std(2, keepdims=True)
    ones, zeros = np.ones(3, np.float32), np.zeros(3, np.float32)
    np.testing.assert_allclose(run("LayerNormalization", [x, np.ones(500, np.float32)]), right, atol=1e-3)
    np.testing.assert_allclose(run("InstanceNormalization", [x, ones, zeros]), right, atol=1e-3)


def test_rms_normalization():
    check("RMSNormalization", noise(2, 5, 37), noise(37), opset=23)


@pytest.mark.parametrize("p", [1, 2])
def test_lp_normalization_leaves_zeros_as_they_are(p):
    x = noise(3, 9, 4)
    x[0] = 0
    check("LpNormalization", x, p=p, axis=1)


def test_mean_variance_normalization():
    check("MeanVarianceNormalization", noise(2, 3, 5, 7))


@pytest.mark.parametrize("size", [1, 5, 21])
def test_local_response_normalization(size):
    check("LRN", noise(2, 7, 5, 3), size=size, alpha=0.3, beta=0.6, bias=2.0)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    positions = noise(2, 5, dtype="int64", low=0, high=9)
    options = {"opset": 23, "interleaved": interleaved}
    check("RotaryEmbedding", noise(2, 3, 5, 8), noise(9, 4), noise(9, 4, seed=1), positions, **options)
    tables = noise(2, 5, 2), noise(2, 5, 2, seed=1)
    check("RotaryEmbedding", noise(2, 5, 24), *tables, num_heads=3, rotary_embedding_dim=4, **options)


def test_rotary_embedding_refuses_a_position_beyond_its_tables():
    with pytest.raises(OpscopeError, match=r"position 9 .* 0 to 8"):
        run("RotaryEmbedding", [noise(1, 3, 1, 8), noise(9, 4), noise(9, 4), np.array([[9]])], opset=23)
