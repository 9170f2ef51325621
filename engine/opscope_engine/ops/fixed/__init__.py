"""Fixed-point arithmetic, and the primitives through which expansions use it. Importing this declares them."""

from opscope_engine.ops.fixed import primitives  # noqa: F401
