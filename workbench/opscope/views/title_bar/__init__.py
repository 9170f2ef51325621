"""The bar on top of a workbench."""
