"""A graph as it is drawn: its diagram, folds, layout, colours and search."""
