"""Questions about a model's results. Kernels are imported on first use, since Numba is slow to load."""
