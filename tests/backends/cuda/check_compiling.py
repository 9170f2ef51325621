"""The simulator accepts code that the compiler refuses, so every kernel is also compiled. That needs no GPU."""

import ctypes
import functools
import importlib
import pkgutil
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from cuda.bindings import driver

from opscope_engine.backends import cuda as package
from opscope_engine.backends.cuda.device import Grid
from opscope_engine.backends.cuda.driver import Gpu
from opscope_engine.backends.cuda.jit import compiling
from opscope_engine.backends.cuda.jit.signatures import DEVICE_KERNELS
from opscope_engine.errors import OpscopeError

for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
    importlib.import_module(module.name)

KERNELS = {kernel.name: kernel for kernel in DEVICE_KERNELS}
SUCCESS = driver.CUresult.CUDA_SUCCESS


@functools.cache
def ptx_of(name, capability=(9, 0)):
    return compiling.ptx_of(KERNELS[name], capability)


def test_no_kernel_is_left_out():
    sources = {path: path.read_text() for path in Path(package.__file__).parent.rglob("*.py")}
    declared = [name for source in sources.values() for name in re.findall(r"@device_kernel\ndef (\w+)", source)]
    assert sorted(declared) == sorted(KERNELS)
    assert {path.name for path, source in sources.items() if re.search(r"(?<!backends\.)cuda\.jit", source)} == {
        "dialect.py",
        "simulator.py",
    }


@pytest.mark.parametrize("capability", [(7, 5), (9, 0)], ids=str)
@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_compiles_with_the_parameters_that_a_launch_lays_out(name, capability):
    kernel, ptx = KERNELS[name], ptx_of(name, capability)
    assert ".target sm_{}{}".format(*capability) in ptx
    scalars = ["f32" if kind is np.float32 else "u32" for kind in kernel.scalars]
    assert re.findall(rf"\.param \.(\w+) {name}_param_\d+", ptx) == ["u64"] * kernel.pointer_count + scalars
    assert compiling.cubin_of(ptx, capability).startswith(b"\x7fELF")


def test_nms_rounds_each_operation_in_float32():
    """Without `.rn`, the assembler would be free to fuse a product and a sum."""
    arithmetic = set(re.findall(r"\b(?:add|sub|mul|div|fma|mad|rcp)\.[\w.]*f(?:32|64)", ptx_of("overlap_masks")))
    assert arithmetic == {"add.rn.f32", "sub.rn.f32", "mul.rn.f32", "div.rn.f32"}


def test_the_product_reads_its_tiles_as_vectors():
    assert "ld.shared.v4.f32" in ptx_of("tiled_product")


def test_compiled_code_is_kept_on_disk_unless_it_is_damaged(monkeypatch, tmp_path):
    ptx, compiled = ptx_of("blend"), []
    monkeypatch.setattr(compiling, "_cache_folder", lambda: tmp_path)
    monkeypatch.setattr(compiling, "ptx_of", lambda *arguments: compiled.append(arguments) or ptx)
    image = compiling.image_of(KERNELS["blend"], (9, 0))
    assert (compiling.image_of(KERNELS["blend"], (9, 0)), len(compiled)) == (image, 1)
    [path] = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert (compiling.image_of(KERNELS["blend"], (9, 0)), len(compiled)) == (image, 2)
    assert compiling.image_of(KERNELS["blend"], (99, 0)) == ptx.encode() + b"\0"


@pytest.fixture
def mocked_driver(monkeypatch):
    answers = {"cuDeviceGetName": b"Mock\0", "cuDeviceGetAttribute": 9}
    names = "cuDeviceGet cuDeviceGetName cuDeviceGetAttribute cuDevicePrimaryCtxRetain cuCtxPushCurrent"
    for name in (*names.split(), "cuCtxPopCurrent", "cuModuleLoadData", "cuModuleGetFunction"):
        monkeypatch.setattr(driver, name, lambda *arguments, name=name: (SUCCESS, answers.get(name, 1)))
    monkeypatch.setattr(driver, "cuInit", lambda flags: (SUCCESS,))
    monkeypatch.setattr("opscope_engine.backends.cuda.driver.image_of", lambda *arguments: b"image")
    return answers


def test_a_launch_hands_the_driver_the_address_of_each_argument(mocked_driver, monkeypatch):
    kinds, seen = [ctypes.c_uint64] * 3 + [ctypes.c_int32] * 2 + [ctypes.c_float], []

    def launch_kernel(function, *settings):
        places = (ctypes.c_void_p * len(kinds)).from_address(settings[-2])
        seen.append((settings[:7], [kind.from_address(at).value for kind, at in zip(kinds, places, strict=True)]))
        return (SUCCESS,)

    monkeypatch.setattr(driver, "cuLaunchKernel", launch_kernel)
    launch = Gpu().prepare(KERNELS["rank_scores"], Grid(3, 64, 16), (7, -2, 0.25))
    launch(*(SimpleNamespace(address=2**40 + number) for number in range(3)))
    assert seen == [((3, 1, 1, 64, 1, 1, 16), [2**40, 2**40 + 1, 2**40 + 2, 7, -2, 0.25])]


@pytest.fixture
def two_gpus(mocked_driver, monkeypatch):
    """GPU `n` has the primary context `100 + n`, and the thread has chosen GPU 1. Work is logged with its context."""
    seen = SimpleNamespace(stack=[101], log=[], retained=[], pointer={})
    functions = {
        "cuDeviceGet": lambda ordinal: ordinal,
        "cuDevicePrimaryCtxRetain": lambda gpu: seen.retained.append(gpu) or 100 + gpu,
        "cuDevicePrimaryCtxRelease": seen.retained.remove,
        "cuCtxPushCurrent": seen.stack.append,
        "cuCtxPopCurrent": seen.stack.pop,
        "cuPointerGetAttribute": lambda asked, address: seen.pointer[asked.name.removeprefix("CU_POINTER_ATTRIBUTE_")],
    }
    for name in ("cuMemAlloc", "cuMemcpy", "cuCtxSynchronize", "cuStreamSynchronize"):
        functions[name] = lambda *arguments, name=name: seen.log.append((name, seen.stack[-1])) or 1
    for name, function in functions.items():
        monkeypatch.setattr(driver, name, lambda *arguments, function=function: (SUCCESS, function(*arguments)))
    return seen


def test_the_thread_keeps_the_gpu_that_it_chose_even_if_a_call_fails(two_gpus, monkeypatch):
    gpu = Gpu()
    gpu.allocate(8)
    monkeypatch.setattr(driver, "cuMemFree", lambda address: (driver.CUresult.CUDA_ERROR_INVALID_VALUE,))
    with pytest.raises(OpscopeError, match="CUDA_ERROR_INVALID_VALUE"):
        gpu.free(1)
    assert (two_gpus.log, two_gpus.stack) == ([("cuMemAlloc", 100), ("cuStreamSynchronize", 100)], [101])


@pytest.mark.parametrize(("context", "awaited"), [(101, 101), (555, 555), (0, 101)], ids=["primary", "own", "pool"])
def test_a_feed_from_another_gpu_is_waited_for_there(two_gpus, context, awaited):
    two_gpus.pointer.update(CONTEXT=context, DEVICE_ORDINAL=1)
    Gpu().copy_foreign(1, 2, 8)
    assert two_gpus.log == [("cuCtxSynchronize", awaited), ("cuMemcpy", 100), ("cuStreamSynchronize", 100)]
    assert (two_gpus.stack, two_gpus.retained) == ([101], [0])


def test_an_old_gpu_and_a_driver_without_a_gpu_are_named(mocked_driver, monkeypatch):
    mocked_driver["cuDeviceGetAttribute"] = 6
    with pytest.raises(OpscopeError, match=r"the Mock has compute capability 6\.6, but 7\.5 is needed"):
        Gpu()
    monkeypatch.setattr(driver, "cuInit", lambda flags: (driver.CUresult.CUDA_ERROR_NO_DEVICE,))
    with pytest.raises(OpscopeError, match=r"no NVIDIA GPU .* CUDA_ERROR_NO_DEVICE"):
        Gpu()
