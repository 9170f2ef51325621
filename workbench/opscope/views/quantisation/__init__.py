"""The Quantisation tab, and `opscope.sensitivity`."""
