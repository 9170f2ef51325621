"""The engine behind `opscope`. Nothing here is public: import `opscope` instead."""

import sys

from opscope_engine.moved_modules import MovedModules

# First, or a module of a moved package would be found there, and run a second time under its old name.
sys.meta_path.insert(0, MovedModules())
