"""The Input tab."""
