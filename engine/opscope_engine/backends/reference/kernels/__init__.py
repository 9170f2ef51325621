"""A package for each op family. Importing a module registers its kernels."""
