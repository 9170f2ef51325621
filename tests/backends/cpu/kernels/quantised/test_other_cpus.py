"""Which instructions an integer product takes depends on the CPU, so no machine would try them all by itself."""

import json
import platform
import re

import pytest

from opscope_engine.backends.cpu.simd.fixed_vectors import HAS_VNNI
from tests.backends.cpu.test_core import python

pytestmark = pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="LLVM must target x86")


def test_products_are_exact_on_the_kind_of_cpu_that_this_is_not(tmp_path):
    script = f"""
from tests.backends.cpu import other_cpus
other_cpus.pretend({"haswell" if HAS_VNNI else "cascadelake"!r})
import tests.backends.cpu.kernels.quantised.test_integer_products as own
assert own.fixed_convolution.HAS_VNNI is {not HAS_VNNI}
for rows in (1, 3, 50):
    own.test_a_few_large_weights_among_small_ones_saturate_nothing(rows)
for group in (1, 2, 18):
    own.test_qlinear_conv_matches_onnxruntime(group, (18,), range(1, 9))
for quads in (False, True):
    own.fixed_convolution._takes_quads = lambda *others: quads
    own.test_every_remainder_of_rows_depth_and_columns_is_exact("int8", "uint8")
"""
    # The cache cannot tell these kernels from this CPU's own.
    python("-c", script, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator")


def test_llvm_has_the_instructions_that_the_kernels_name():
    """A name or a signature that it does not know would end the process."""
    script = """
import json
from tests.backends.cpu.other_cpus import CPUS, assembly
print(json.dumps({cpu: assembly(cpu) for cpu in CPUS}))
"""
    instructions = re.compile(r"(vpdpbusd|vpmaddubsw|vperm)(?:d|ps)?\s.*%([yz]mm)\d+$", re.M)
    found = {
        cpu: {" ".join(each) for each in instructions.findall(text)}
        for cpu, text in json.loads(python("-c", script)).items()
    }
    assert found == {
        "haswell": {"vpmaddubsw ymm", "vperm ymm"},
        "alderlake": {"vpdpbusd ymm", "vpmaddubsw ymm", "vperm ymm"},
        "skylake-avx512": {"vpmaddubsw ymm", "vpmaddubsw zmm", "vperm zmm"},
        "cascadelake": {"vpdpbusd ymm", "vpdpbusd zmm", "vpmaddubsw zmm", "vperm zmm"},
    }
