"""A small trained object detector, and pictures for it. Everything ships with opscope: nothing is downloaded.

The detector finds circles, squares and triangles. It takes "image" (float32 `[1, 3, 128, 128]`, RGB from 0 to 1) and
gives "boxes" (`x0, y0, x1, y1` in pixels), "scores" and "classes" (indices into `CLASSES`), best first.
"""

from opscope.examples._detector import CLASSES, detector, feeds, picture, truth

__all__ = ["CLASSES", "detector", "feeds", "picture", "truth"]
