"""Explicit vector code: tiles in registers, and the polynomials that vectorise."""
