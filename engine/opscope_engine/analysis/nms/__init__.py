"""Non-maximum suppression on arrays, and why each box was kept or dropped."""
