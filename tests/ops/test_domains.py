import subprocess
import sys

import pytest

from opscope_engine import ops
from opscope_engine.formats.table import writer_named
from opscope_engine.ops.domains import BUILT_IN
from opscope_engine.ops.op_table import OpTable
from scripts import op_table


def test_every_onnx_op_that_can_be_declared_has_a_family():
    assert [op for op, family in op_table.onnx_families().items() if family == "Other"] == []


def test_a_misspelt_family_is_refused():
    with pytest.raises(ValueError, match=r"family of Twice must be one of UnaryOp, .*not 'Unary'"):
        OpTable().op("Twice", family="Unary", inputs="x")(lambda g, x: g.add("Add", x, x))


def test_a_domain_names_only_formats_that_can_be_written():
    assert all(writer_named(name) for domain in BUILT_IN for name in domain.formats)
    formats = [ops.native_format(domain) for domain in ("", "paddle", "ai.opscope", "com.unheard.of")]
    assert formats == ["onnx", "nb", "opsn", "opsn"]


def test_a_domain_is_imported_when_it_is_first_used():
    program = (
        "import sys; from opscope_engine import ops; name = 'opscope_engine.ops.armnn'; print(name in sys.modules); "
        "ops.declaration('armnn', 'Softmax', 1); print(name in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["False", "True"]
