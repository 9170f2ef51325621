"""Runs the `check_*.py` files, on a GPU if there is one and else in the simulator.

Each group has a process of its own, since the simulator is chosen before Numba is imported. To run one by hand:

    NUMBA_ENABLE_CUDASIM=1 python -m pytest tests/backends/cuda/check_ops.py
"""

import functools
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.corpus import missing

HERE = Path(__file__).parent
ANY_DEVICE = ["ops", "nms", "nets memory planning"]

REFUSAL = """
import opscope
from opscope_engine.backends import unavailable
for use, arguments in ((opscope.Session, [opscope.Net()]), (opscope.nms_keep, [[[[0, 0, 1, 1]]], 0.5, 1])):
    try:
        use(*arguments, backend="cuda")
    except opscope.OpscopeError as error:
        assert unavailable("cuda") in str(error)
        print(error)
"""


def python(*arguments, simulated=False, **variables):
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": str(int(simulated)), **variables}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=HERE.parents[2], env=environment, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-4000:]
    return done.stdout


@functools.cache
def has_gpu():
    return python("-c", "from opscope_engine.backends import unavailable; print(unavailable('cuda'))") == "None\n"


def run_checks(names, simulated):
    files = [str(HERE / f"check_{name}.py") for name in names.split()]
    python("-m", "pytest", "-q", "-p", "no:cacheprovider", *files, simulated=simulated)


@pytest.fixture
def _extra():
    if importlib.util.find_spec("numba_cuda") is None:
        missing("the extra 'cuda' is not installed")


@pytest.mark.usefixtures("_extra")
@pytest.mark.parametrize("names", ANY_DEVICE)
def test_the_checks_pass_on_a_gpu_or_in_the_simulator(names):
    run_checks(names, simulated=not has_gpu())


@pytest.mark.usefixtures("_extra")
def test_every_kernel_compiles():
    run_checks("compiling", simulated=False)


def test_large_tensors_and_real_models_pass_on_a_gpu():
    if not has_gpu():
        pytest.skip("there is no GPU")
    run_checks("large", simulated=False)


def test_no_file_of_checks_is_left_out():
    names = {*" ".join(ANY_DEVICE).split(), "compiling", "large"}
    assert {path.stem for path in HERE.glob("check_*.py")} == {f"check_{name}" for name in names}


@pytest.mark.usefixtures("_extra")
def test_without_a_gpu_the_backend_is_refused():
    assert python("-c", REFUSAL, CUDA_VISIBLE_DEVICES="").count("cannot be used: there is no NVIDIA GPU") == 2


def test_without_the_extra_the_refusal_says_what_to_install():
    hidden = "import sys; sys.modules['numba_cuda'] = None"
    assert python("-c", hidden + REFUSAL).count('pip install "numba-cuda[cu12]>=0.30,<0.31"') == 2
