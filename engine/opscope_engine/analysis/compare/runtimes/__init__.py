"""The real runtimes, as other sides."""
