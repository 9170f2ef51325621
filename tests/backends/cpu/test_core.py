"""The threads, the packed weights and the compiler's cache."""

import os
import shutil
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from opscope_engine.backends import cpu
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.simd import vector_code
from opscope_engine.ops.call import Value

MUCH = 10**9
ROOT = Path(__file__).parents[3]


def python(*args, **environment):
    done = subprocess.run(
        [sys.executable, *args], env=os.environ | environment, cwd=ROOT, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def visits(threads, tasks):
    def count(start, stop, seen):
        seen[start:stop] += 1

    seen = np.zeros(tasks, int)
    Context(threads).parallel(count, tasks, MUCH, seen)
    return seen.tolist()


def test_each_task_runs_once_though_several_callers_share_the_pool():
    with ThreadPoolExecutor(4) as callers:
        for tasks, seen in enumerate(callers.map(lambda tasks: visits(3, tasks), range(200))):
            assert seen == [1] * tasks


def test_new_sessions_start_no_new_threads():
    visits(4, 9)
    before = threading.active_count()
    for _ in range(20):
        visits(4, 9)
    assert threading.active_count() <= before


@pytest.mark.parametrize(("error", "at"), [(MemoryError, 1), (KeyboardInterrupt, 0)])
def test_an_error_reaches_the_caller_and_the_pool_goes_on(error, at):
    def fail(start, stop):
        if start == at:
            raise error

    with pytest.raises(error):
        Context(2).parallel(fail, 2, MUCH)
    assert visits(2, 5) == [1] * 5


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_parts_run_side_by_side_before_and_after_a_fork():
    script = """
import os, threading
from opscope_engine.backends.cpu.context import Context
def meet():
    barrier = threading.Barrier(2)
    Context(2).parallel(lambda start, stop: barrier.wait(60), 2, 10**9)
meet()
if os.fork() == 0:
    meet()
    os._exit(0)
print(os.wait()[1])
"""
    assert python("-c", script) == "0"


def test_a_constant_is_packed_once_and_forgotten_with_its_array():
    context, constant = Context(1), np.arange(3)
    first, second = (context.prepared(Value(data=constant), np.add, 1)(constant) for _ in range(2))
    assert first is second
    assert context.prepared(Value(data=constant), np.add, 2)(constant).tolist() == [2, 3, 4]
    packed = weakref.ref(first)
    del constant, first, second
    assert packed() is None


def test_a_variable_is_packed_on_each_call():
    pack = Context(1).prepared(Value(), np.add, 1)
    assert [pack(np.array(n)) for n in (1, 5)] == [2, 6]


def test_the_cache_notices_a_changed_callee_and_may_be_unwritable(tmp_path):
    package = tmp_path / "opscope_engine" / "backends" / "cpu"
    shutil.copytree(Path(cpu.__file__).parents[2], package.parents[1], ignore=shutil.ignore_patterns("__pycache__"))
    head = "from opscope_engine.backends.cpu.jit import jit\n"
    (package / "outer.py").write_text(head + "from opscope_engine.backends.cpu.inner import f\ng = jit(lambda: f())\n")

    def answer_and_hits(answer, cache):
        (package / "inner.py").write_text(f"{head}f = jit(lambda: {answer})\n")
        script = "from opscope_engine.backends.cpu.outer import g; print(g(), len(g.stats.cache_hits))"
        return python("-B", "-c", script, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR=cache, XDG_CACHE_HOME=cache)

    assert [answer_and_hits(answer, str(tmp_path / "cache")) for answer in (1, 1, 2)] == ["1 0", "1 1", "2 0"]
    # A file where each folder would go stops even the superuser.
    blocked = package / "__pycache__"
    blocked.touch()
    assert answer_and_hits(3, str(blocked)) == "3 0"


def test_a_damaged_entry_of_the_cache_is_compiled_again(tmp_path):
    (tmp_path / "kernel.py").write_text("""
import sys
from pathlib import Path
from opscope_engine.backends.cpu.jit import jit

def answer(x):
    return x * 0x1122334455

def run():
    kernel = jit(answer)
    print(hex(kernel(1)), len(kernel.stats.cache_hits))

run()
[entry] = Path(sys.argv[1]).rglob("*.nbc")
factor, other = (number.to_bytes(8, "little") for number in (0x1122334455, 0x1122334466))
for damage in (lambda data: data.replace(factor, other), lambda data: data[:200] + bytes(4096) + data[4296:]):
    entry.write_bytes(damage(entry.read_bytes()))
    run()
run()
""")
    lines = python(str(tmp_path / "kernel.py"), str(tmp_path), NUMBA_CACHE_DIR=str(tmp_path / "cache")).splitlines()
    assert lines == ["0x1122334455 0"] * 3 + ["0x1122334455 1"]


def test_the_cache_notices_a_changed_constant_in_any_folder(tmp_path):
    statements = [
        "from opscope_engine.deep.er.limits import LIMIT",
        "from opscope_engine.deep.er import (\n    limits,\n)\nLIMIT = limits.LIMIT",
        "import opscope_engine.deep.er.limits as limits\nLIMIT = limits.LIMIT",
        "from opscope_engine.deep.er.passed_on import LIMIT",
    ]
    engine = tmp_path / "opscope_engine"
    shutil.copytree(Path(cpu.__file__).parents[2], engine, ignore=shutil.ignore_patterns("__pycache__"))
    (deep := engine / "deep" / "er").mkdir(parents=True)
    (deep / "__init__.py").touch()
    (deep / "passed_on.py").write_text("from opscope_engine.deep.er.limits import LIMIT\n")
    script = ""
    for index, statement in enumerate(statements):
        kernel = f"from opscope_engine.backends.cpu.jit import jit\n{statement}\ng = jit(lambda: LIMIT)\n"
        (engine / f"kernel_{index}.py").write_text(kernel)
        script += f"from opscope_engine.kernel_{index} import g; print(g(), end='')\n"

    def answers(limit):
        (deep / "limits.py").write_text(f"LIMIT = {limit}\n")
        return python("-B", "-c", script, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR=str(tmp_path / "cache"))

    assert [answers(1), answers(2)] == ["1111", "2222"]


# Every other test runs with this machine's own sizes.
OTHER_REGISTERS = (32, 16) if vector_code.VECTOR_BYTES == 64 else (64, 32)


@pytest.mark.parametrize(
    ("cpu_name", "registers"), [("generic", None), (None, OTHER_REGISTERS)], ids=["no vector extensions", "other sizes"]
)
def test_tiles_are_right_on_other_cpus(cpu_name, registers, tmp_path):
    """LLVM cuts wide vectors down to this CPU's, so their sizes can be tried anywhere."""
    script = f"""
from opscope_engine.backends.cpu.simd import vector_code
vector_code.VECTOR_BYTES, vector_code.REGISTERS = {registers} or (vector_code.VECTOR_BYTES, vector_code.REGISTERS)
from tests.backends.cpu import test_fusion
from tests.backends.cpu.kernels.conv import test_borders
from tests.backends.cpu.kernels.matmul import test_matmul
from tests.backends.cpu.kernels.quantised import test_block_product
test_matmul.test_every_remainder_of_rows_and_columns_is_exact()
test_block_product.test_every_remainder_of_rows_columns_and_depth_is_exact(4, 16, True)
test_fusion.test_a_net_of_every_dense_kernel_fuses_and_keeps_its_bits()
test_borders.test_windows_at_the_edges_give_the_sums_of_a_padded_input("1×3, a narrow last panel")
"""
    # The cache tells CPUs apart, so all tests of the generic one share their kernels. It cannot see patched sizes.
    python("-c", script, **({"NUMBA_CPU_NAME": cpu_name} if cpu_name else {"NUMBA_CACHE_DIR": str(tmp_path)}))
