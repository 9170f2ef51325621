"""Ops that resample a picture or take a spectrum."""
