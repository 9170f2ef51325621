"""The thread pool, and how its worker threads share a compiled job."""
