"""What the Compare tab makes of a report: grades for its nodes, and two tensors side by side."""
