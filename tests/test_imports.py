"""The source's imports. `make lint` checks the layers."""

import graphlib

import grimp


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside functions, and those only for annotations, count too."""
    graph = grimp.build_graph("opscope_engine", "opscope", cache_dir=None)
    # The public package gathers all its modules, some of which use it as a user would.
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules - {"opscope"}}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 500
