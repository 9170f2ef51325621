"""What every byte of a file means."""

from opscope_engine.moved_modules import moved_names

__getattr__ = moved_names("formats.byte_map.byte_map", "annotate")
