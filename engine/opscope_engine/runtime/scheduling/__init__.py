"""How a plain run is repeated: its kernels in a line, fused, and replayed."""
