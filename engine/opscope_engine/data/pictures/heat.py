"""Numbers as colours."""

import numpy as np

from opscope_engine.tensors import Array

# The colours of `frontend/src/inspector/palette.ts`, laid over white.
_STOPS = (-1, -0.5, 0, 0.5, 1)
_COLOURS = np.array([(36, 99, 222), (136, 186, 238), (247, 247, 247), (243, 172, 120), (226, 62, 30)])
NAN, _INF = (214, 31, 214), (22, 178, 92)


def heat_colours(cells: Array) -> Array:
    """RGB bytes for values from -1 to 1, with their NaN and infinities."""
    pixels = np.stack([np.interp(np.nan_to_num(cells), _STOPS, part) for part in _COLOURS.T], -1).astype(np.uint8)
    pixels[np.isnan(cells)] = NAN
    pixels[np.isinf(cells)] = _INF
    return pixels
