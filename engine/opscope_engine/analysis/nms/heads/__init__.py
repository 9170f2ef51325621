"""Boxes from a detector's raw outputs. A head is one way in which a detector encodes them."""
