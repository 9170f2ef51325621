"""The net: its structure, its builder, and what can be known of it before a run."""

from opscope_engine.graph.inference import Analysis, Path, analyse
from opscope_engine.graph.net import Net
from opscope_engine.graph.structure import Node

__all__ = ["Analysis", "Net", "Node", "Path", "analyse"]
