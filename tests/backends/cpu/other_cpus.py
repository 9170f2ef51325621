"""The vector code for x86 CPUs that this machine may not have. Both ways to try it need a process of their own."""

import importlib

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from opscope_engine.backends.cpu.simd import vector_code

_AVX2 = ["+sse2", "+avx", "+avx2"]
_AVX512 = [*_AVX2, "+avx512f", "+avx512bw", "+avx512vl"]
CPUS = {
    "haswell": _AVX2,
    "alderlake": [*_AVX2, "+avxvnni"],
    "skylake-avx512": _AVX512,
    "cascadelake": [*_AVX512, "+avx512vnni"],
}
_INT = ir.IntType(32)


def _sums_of_products(builder, a, b, bits, group):
    """In int32, of each `group` neighbours. Of bytes, those of `a` are unsigned."""
    count = a.type.count * a.type.element.width // bits
    a, b = (builder.bitcast(own, ir.VectorType(ir.IntType(bits), count)) for own in (a, b))
    wide = ir.VectorType(_INT, count)
    products = builder.mul((builder.zext if bits == 8 else builder.sext)(a, wide), builder.sext(b, wide))
    total = (lanes := ir.VectorType(_INT, count // group))(0)
    for first in range(group):
        total = builder.add(total, builder.shuffle_vector(products, products, lanes(list(range(first, count, group)))))
    return total


def _vpdpbusd(builder, total, a, b):
    return builder.add(total, _sums_of_products(builder, a, b, 8, 4))


def _pmaddwd(builder, a, b):
    return _sums_of_products(builder, a, b, 16, 2)


def _pmaddubsw(builder, a, b):
    sums = _sums_of_products(builder, a, b, 8, 2)
    for relation, limit in (("<", sums.type(-(2**15))), (">", sums.type(2**15 - 1))):
        sums = builder.select(builder.icmp_signed(relation, sums, limit), limit, sums)
    return builder.trunc(sums, ir.VectorType(ir.IntType(16), sums.type.count))


def _vpermps(builder, table, picks):
    found, picks = table, builder.and_(picks, picks.type(picks.type.count - 1))
    for lane in map(_INT, range(picks.type.count)):
        value = builder.extract_element(table, builder.extract_element(picks, lane))
        found = builder.insert_element(found, value, lane)
    return found


_DEFINITIONS = {
    "llvm.x86.avx512.vpdpbusd.256": _vpdpbusd,
    "llvm.x86.avx512.vpdpbusd.512": _vpdpbusd,
    "llvm.x86.avx2.pmadd.wd": _pmaddwd,
    "llvm.x86.avx512.pmaddw.d.512": _pmaddwd,
    "llvm.x86.avx2.pmadd.ub.sw": _pmaddubsw,
    "llvm.x86.avx512.pmaddubs.w.512": _pmaddubsw,
    "llvm.x86.avx2.permps": _vpermps,
    "llvm.x86.avx512.permvar.sf.512": _vpermps,
}


def _claim(cpu):
    """The kernels choose their instructions and sizes as on this one of `CPUS`."""
    vector_code.FEATURES[:] = CPUS[cpu] + ["+f16c"] * ("+f16c" in vector_code.FEATURES)
    vector_code.VECTOR_BYTES, vector_code.REGISTERS = (64, 32) if "+avx512f" in CPUS[cpu] else (32, 16)


def pretend(cpu):
    """Run its code here, with Intel's definitions in place of its instructions.

    This must come before the kernels are imported, and they need an empty compile cache.
    """
    _claim(cpu)
    declare = cgutils.get_or_insert_function

    def define(module, signature, name):
        if name not in _DEFINITIONS:
            return declare(module, signature, name)
        function = declare(module, signature, name.removeprefix("llvm."))
        if function.is_declaration:
            function.linkage = "internal"
            # Inlined in every tile, they would take several times as long to compile.
            function.attributes.add("noinline")
            builder = ir.IRBuilder(function.append_basic_block())
            builder.ret(_DEFINITIONS[name](builder, *function.args))
        return function

    cgutils.get_or_insert_function = define
    # The only assembly is empty, and holds a vector in a register that this CPU may not have.
    ir.IRBuilder.asm = lambda builder, signature, text, constraints, args, side_effect: args[0]


def assembly(cpu):
    """What LLVM makes, for that CPU, of each step for which the kernels name an instruction."""
    _claim(cpu)
    fixed, packed = (
        importlib.reload(importlib.import_module(f"opscope_engine.backends.cpu.simd.{name}"))
        for name in ("fixed_vectors", "packed_vectors")
    )
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 3), "steps")
    builder, (x, w, y) = ir.IRBuilder(function.append_basic_block()), function.args
    for width in fixed.WIDTHS:
        code = fixed._Code(builder, width)
        for form in (fixed._Pairs(code), fixed._Quads(code)):
            operands = zip(code.load_block(code.ints, y), form.inputs(x), form.factors(w), strict=True)
            code.store_block([code.pinned(form.added(*own)) for own in operands], y)
    tile = vector_code.Tile(types.float32, 1, packed.LANES)
    code = packed._PackedCode(cpu_target.target_context, builder, tile, packed.Packing(4, False, has_levels=True))
    codes = code.load(code.pointer(w))
    code.store(code.byte_products(codes, [code.load(code.pointer(x))] * 2), code.pointer(y))
    code.store(next(code.steps(codes, None, x)), code.pointer(w))
    builder.ret_void()
    parsed = binding.parse_assembly(str(module))
    parsed.verify()
    return binding.Target.from_default_triple().create_target_machine(cpu).emit_assembly(parsed)
