"""What the widgets show: the document, the run in progress and the layout of the graph."""
