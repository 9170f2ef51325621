from opscope_engine.ops import FORMAT_DOMAINS
from scripts import op_table


def test_the_table_of_ops_is_fresh():
    assert op_table.PAGE.read_text(encoding="utf-8") == op_table.page(), "run: python scripts/op_table.py"


def test_the_table_has_every_format_and_tells_kernels_from_fallbacks():
    assert FORMAT_DOMAINS == ("tflite", "mnn", "armnn", "paddle")
    assert all(f"The domain is `{domain}`" in op_table.page() for domain in FORMAT_DOMAINS)
    row = next(line for line in op_table.page().splitlines() if line.startswith("| Convolution"))
    _, _, own, falling_back, _ = row.split("|")
    assert "`Conv`" in own
    assert "`DeformConv`" in falling_back
