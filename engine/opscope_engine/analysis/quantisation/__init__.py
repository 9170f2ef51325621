"""A net's quantisation."""
