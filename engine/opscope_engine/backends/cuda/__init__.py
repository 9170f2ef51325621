"""Our own kernels for NVIDIA GPUs, compiled by numba-cuda.

Tensors on the device are dense and in C order. Kernels take bare pointers and are generic in shape and rank: what
depends on a shape is worked out when a node is bound, and reaches the kernel as scalars and small tables.
"""
