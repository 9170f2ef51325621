"""Where boxes and wires lie while a net is edited."""
