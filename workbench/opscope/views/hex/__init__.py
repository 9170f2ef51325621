"""The hex pane that the byte explorer and the round trip share."""
