"""The toolbar and panel that step through a run."""
