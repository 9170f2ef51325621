"""Ops that carry a state through time."""

STATE_SLOTS = {"UNIDIRECTIONAL_SEQUENCE_LSTM": (18, 19)}
