"""A debugger for inference models that lives in JupyterLab."""
