"""DFT and STFT. A signal's last axis holds a real number, or a real and an imaginary part."""

import numpy as np

from opscope_engine.backends.complex_views import as_complex, as_pairs
from opscope_engine.backends.reference.overrides import Use, override, wide
from opscope_engine.tensors import Array


def _complex(signal: Array) -> Array:
    signal = signal.astype(np.float64 if signal.itemsize == 8 else np.float32)
    return signal[..., 0] + 1j * signal[..., 1] if signal.shape[-1] == 2 else signal[..., 0]


def _parts(use: Use, spectrum: Array) -> Array:
    """Cut to the output's shape, which drops the mirrored bins of a one-sided result, and a real one's zeros."""
    return np.stack([spectrum.real, spectrum.imag], -1)[*map(slice, use.shape)]


@override("DFT")
def dft(use: Use, x: Array, length: Array | None = None, given: Array | None = None) -> Array:
    axis = (use.attrs.get("axis", -2) if given is None else given.item()) % x.ndim
    count = None if length is None else length.item()
    if not x.size:
        return np.zeros(use.shape)
    if use.attrs["inverse"]:
        return _parts(use, (np.fft.irfft if use.attrs["onesided"] else np.fft.ifft)(_complex(x), count, axis))
    return _parts(use, np.fft.fft(_complex(x), count, axis))


@override("STFT")
def stft(use: Use, x: Array, step: Array, window: Array | None = None, length: Array | None = None) -> Array:
    if window is None:
        window = np.ones(x.shape[1] if length is None else length.item())
    places = np.arange(use.shape[1])[:, None] * step.item() + np.arange(len(window))
    return _parts(use, np.fft.fft(_complex(np.atleast_3d(x))[:, places] * wide(window)))


override("PairsToComplex")(lambda use, pairs: as_complex(pairs))
override("ComplexToPairs")(lambda use, numbers: as_pairs(numbers))
