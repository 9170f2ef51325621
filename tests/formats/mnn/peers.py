"""Seeded nets, and their comparison with the real MNN."""

import numpy as np

import opscope
from tests.formats.mnn import real_mnn


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def whole(*shape, low=-9, high=10, dtype=np.int32):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int32)


def run(net, feeds, backend="reference"):
    return opscope.Session(net, backend=backend, threads=1).run(feeds)


def reloaded(net, format="mnn"):
    return opscope.load(opscope.serialize(net, format))


def real_outputs(cases, folder):
    """What the real MNN makes of the files that we write. `cases` has a net and its feeds for each name."""
    jobs = []
    for index, (net, feeds) in enumerate(cases.values()):
        opscope.save(net, path := folder / f"{index}.mnn")
        jobs.append((path, feeds, net.outputs))
    return dict(zip(cases, real_mnn.run(jobs, folder), strict=True))


def assert_agree(got, right, tolerance=1e-3, steps=0):
    """By default, the corpus's own measure."""
    assert got.keys() == right.keys()
    for name, expected in right.items():
        assert (got[name].shape, got[name].dtype) == (expected.shape, expected.dtype), name
        bound = tolerance * np.abs(expected).max(initial=1) if expected.dtype.kind == "f" else steps
        np.testing.assert_allclose(got[name].astype(float), expected.astype(float), rtol=0, atol=bound, err_msg=name)


def assert_same_bits(got, right):
    assert {name: array.tobytes() for name, array in got.items()} == {
        name: array.tobytes() for name, array in right.items()
    }
