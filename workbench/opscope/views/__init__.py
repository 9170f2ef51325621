"""A package for each view, named as its half in `frontend/src/` is. A view shows state and sends commands."""
