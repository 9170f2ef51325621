"""What each runtime's non-maximum suppression means."""
