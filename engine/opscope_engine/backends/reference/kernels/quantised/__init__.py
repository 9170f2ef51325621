"""Integer and fixed-point arithmetic."""
