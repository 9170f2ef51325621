"""DFT and STFT, on NumPy's FFT. A signal's last axis holds a real number, or a real and an imaginary part."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opscope_engine.backends.complex_views import as_complex, as_pairs
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.operands import dtype_of, integers, numeric, shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.tensors import Array, DType


def _as_numbers(signal: Array) -> Array:
    """Without the last axis, and always in C order: the FFT's roundings may depend on the layout."""
    parts = np.ascontiguousarray(signal)
    return (parts.view(np.result_type(parts, np.complex64)) if signal.shape[-1] == 2 else parts)[..., 0]


def _as_parts(numbers: Array, dtype: DType) -> Array:
    return np.ascontiguousarray(numbers)[..., None].view(numbers.real.dtype).astype(dtype, copy=False)


def _forward(numbers: Array, length: int, axis: int, onesided: bool) -> Array:
    if onesided and numbers.dtype.kind == "f":
        return np.fft.rfft(numbers, length, axis)
    spectrum = np.fft.fft(numbers, length, axis)
    return spectrum.take(np.arange(length // 2 + 1), axis) if onesided else spectrum


@numeric("DFT")
def bind_dft(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape, dtype = shape_of(outputs[0]), dtype_of(outputs[0])
    axis = (integers(call, 2, "axis") or [-2])[0] % len(shape)
    inverse, onesided = call.attrs["inverse"], call.attrs["onesided"]
    length = shape[axis] if inverse else (integers(call, 1, "dft_length") or [shape_of(call.inputs[0])[axis]])[0]

    def run(x: Array, *settings: Array | None) -> Array:
        if x.size == 0 or 0 in shape:
            return np.zeros(shape, dtype)
        if inverse:
            return _as_parts((np.fft.irfft if onesided else np.fft.ifft)(_as_numbers(x), length, axis), dtype)
        return _as_parts(_forward(_as_numbers(x), length, axis, onesided), dtype)

    return run


@numeric("STFT")
def bind_stft(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape, dtype = shape_of(outputs[0]), dtype_of(outputs[0])

    def run(x: Array, step: Array, window: Array | None = None, frame_length: Array | None = None) -> Array:
        if 0 in shape:
            return np.zeros(shape, dtype)
        length = frame_length.item() if frame_length is not None else x.shape[1] if window is None else len(window)
        frames = sliding_window_view(_as_numbers(np.atleast_3d(x)), length, axis=1)[:, :: step.item()]
        # In float32 a tiny bin can cancel to exactly 0 + 0i, and vocoders divide one part by the other for its phase.
        weighted = frames * (np.ones(length) if window is None else window.astype(np.float64))
        return _as_parts(_forward(weighted, length, 2, call.attrs["onesided"]), dtype)

    return run


@kernel("PairsToComplex", "ComplexToPairs", domain=PRIMITIVE_DOMAIN)
def bind_complex_view(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    return as_complex if call.op == "PairsToComplex" else as_pairs
