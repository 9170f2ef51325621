"""A file per widget. A widget shows state and sends commands."""
